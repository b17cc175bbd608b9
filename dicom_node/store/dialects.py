"""Connections, transactions and index hints: SQLite for one node, and PostgreSQL for several."""

import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Double,
    FromClause,
    Table,
    bindparam,
    create_engine,
    event,
    func,
    make_url,
    select,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.expression import FunctionElement

CHANNEL = "dicom_node"
ANYTHING = None
"""What a transaction is about when it may touch any row. It then runs alone."""
CLAIM = "a claim"
"""What a transaction is about when it touches only the row that it locks with SKIP LOCKED."""


class Now(FunctionElement[float]):
    """Seconds since 1970, on the database's clock."""

    type, inherit_cache = Double(), True


compiles(Now, "sqlite")(lambda *_, **__: "((julianday('now') - 2440587.5) * 86400.0)")
compiles(Now, "postgresql")(lambda *_, **__: "date_part('epoch', statement_timestamp())")


class Unindexed(FunctionElement[Any]):
    """A column whose index SQLite must not use, since another is narrower. PostgreSQL has statistics for that."""

    inherit_cache = True

    def __init__(self, column: ColumnElement[Any]) -> None:
        super().__init__(column)
        self.type = column.type


compiles(Unindexed, "sqlite")(lambda element, compiler, **kw: f"+{compiler.process(element.clauses, **kw)}")
compiles(Unindexed, "postgresql")(lambda element, compiler, **kw: compiler.process(element.clauses, **kw))


def unindexed_state(deliveries: FromClause) -> ColumnElement[str]:
    """Hidden from PostgreSQL too: during an outage, its statistics still say that hardly any delivery is pending."""
    return deliveries.c.state + ""


def distinct_values(connection: Connection, column: ColumnElement[str]) -> Iterator[str]:
    """In order, without the empty one. Each costs one step of the column's index, where DISTINCT reads every row."""
    following, value = select(func.min(column)).where(column > bindparam("after")), ""
    while value := connection.scalar(following, {"after": value}) or "":
        yield value


def insert_or(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that takes an ON CONFLICT clause."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


class Sqlite:
    FILE = "node.sqlite"
    # The cache is in KiB. A comparison of two models reads its table out of order.
    PRAGMAS = ("journal_mode = WAL", "fullfsync = ON", "foreign_keys = ON", "secure_delete = ON", "cache_size = -8000")

    def __init__(self, folder: Path) -> None:
        self.path = folder / self.FILE
        self.name = str(self.path)
        self._writing = threading.Lock()  # SQLite's own wait for a busy database is a slow poll
        # SQLite gives its side files the permissions of this one.
        if not self.path.exists():
            folder.mkdir(0o700, parents=True, exist_ok=True)
            self.path.touch(0o600)
        self._uri, self._inode = self.path.absolute().as_uri(), self.path.stat().st_ino
        url = URL.create("sqlite", database=self.name)
        self.engine = create_engine(url, creator=self.connect, hide_parameters=True, max_overflow=-1)
        event.listen(self.engine, "connect", self._configure)

    def connect(self, timeout: float = 30) -> sqlite3.Connection:
        """Never makes a new file in place of one that was deleted."""
        return sqlite3.connect(f"{self._uri}?mode=rw", timeout, uri=True, check_same_thread=False)

    def is_in_place(self) -> bool:
        try:
            return self.path.stat().st_ino == self._inode
        except FileNotFoundError:
            return False

    def _configure(self, connection: sqlite3.Connection, _: Any) -> None:
        connection.isolation_level = None  # transactions begin where `transaction` says, not where the driver guesses
        for pragma in self.PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    @contextmanager
    def transaction(self, durable: bool, about: str | None) -> Iterator[Connection]:
        with self._writing, self.engine.begin() as connection:
            connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            # A deferred transaction that reads before it writes fails at once if another process wrote in between.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def announce(self, connection: Connection) -> None:
        """The one node is woken directly, or finds the work at its next poll."""


class Postgres:
    # A node that froze or was cut off must not keep its locks, or pass for alive.
    SERVER_SETTINGS = (
        "SET idle_in_transaction_session_timeout = '30s'; SET tcp_keepalives_idle = 10; "
        "SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3; SET synchronous_commit = on"
    )
    CLIENT_SETTINGS = {"connect_timeout": "10", "keepalives_idle": "10", "tcp_user_timeout": "30000"}
    LOCKS = 0x44434D4E

    def __init__(self, address: str) -> None:
        url = make_url(address)
        self.name = url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)
        self.engine = create_engine(
            url.set(drivername="postgresql+psycopg", query=self.CLIENT_SETTINGS | dict(url.query)),
            hide_parameters=True,
            pool_size=4,
            max_overflow=4,
            pool_pre_ping=True,
            isolation_level="AUTOCOMMIT",  # as with SQLite, `transaction` alone begins one
            connect_args={"client_encoding": "utf8"},
        )
        event.listen(self.engine, "connect", lambda connection, _: connection.execute(self.SERVER_SETTINGS))

    @contextmanager
    def transaction(self, durable: bool, about: str | None) -> Iterator[Connection]:
        """Always durable: a server that restarts would otherwise forget what a running node has acted on."""
        steps = ["BEGIN ISOLATION LEVEL READ COMMITTED"]
        if about is ANYTHING:
            steps += [f"SELECT pg_advisory_xact_lock({self.LOCKS}, -1)", f"NOTIFY {CHANNEL}"]
        else:
            steps += [f"SELECT pg_advisory_xact_lock_shared({self.LOCKS}, -1)"]
        if about not in (ANYTHING, CLAIM):
            steps += [
                f"SELECT pg_advisory_xact_lock({self.LOCKS}, {zlib.crc32(str(about).encode(errors='replace')) >> 1})"
            ]
        with self.engine.begin() as connection:
            connection.exec_driver_sql("; ".join(steps))
            yield connection

    def announce(self, connection: Connection) -> None:
        """Wake the other nodes when this transaction commits."""
        connection.exec_driver_sql(f"NOTIFY {CHANNEL}")

    def attend(self, name: str) -> Any:
        """A connection of the driver's that hears announcements. A node counts as alive for as long as it has one."""
        (pooled := self.engine.raw_connection()).detach()
        connection: Any = pooled.dbapi_connection
        connection.execute(f"SET application_name = '{CHANNEL} {name}'; LISTEN {CHANNEL}")
        return connection

    def attending(self) -> list[str]:
        query = "SELECT application_name FROM pg_stat_activity WHERE datname = current_database()"
        with self.engine.connect() as connection:
            names = [(name or "").partition(" ") for name in connection.scalars(text(query))]
        return [name for program, _, name in names if program == CHANNEL]
