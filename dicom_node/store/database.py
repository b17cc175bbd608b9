"""Open the database and the spool, bring the schema up to date, and run transactions."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Double, create_engine, event, insert, inspect, literal_column, select, text
from sqlalchemy.exc import DatabaseError

from dicom_node import UserError
from dicom_node.store import schema
from dicom_node.store.spool import Spool

FILE = "node.sqlite"
NOW = literal_column("((julianday('now') - 2440587.5) * 86400.0)", Double)
PRAGMAS = (
    "journal_mode = WAL",
    "fullfsync = ON",  # macOS
    "foreign_keys = ON",
    "secure_delete = ON",
)


class Store:
    def __init__(self, folder: Path, create: bool = False) -> None:
        """Only the node itself creates or migrates; a command that finds no database says so."""
        self.path = folder / FILE
        if not create and not self.path.exists():
            raise UserError(f"There is no database in {folder}. Give the --data-dir or --config that the node uses.")
        self.spool = Spool(folder / "spool")
        self._writing = threading.Lock()  # SQLite's own wait for a busy database is a slow poll
        try:
            # SQLite gives its side files the permissions of this one.
            if not self.path.exists():
                self.path.touch(0o600)
            url = URL.create("sqlite", database=str(self.path))
            self.engine = create_engine(url, hide_parameters=True, max_overflow=-1, connect_args={"timeout": 30})
            event.listen(self.engine, "connect", _configure)
            self._require_current_schema(migrate=create)
        except (OSError, DatabaseError) as error:
            raise UserError(f"The database {self.path} cannot be opened: {getattr(error, 'orig', error)}") from error
        with self.reading() as connection:
            self.device_uid: str = connection.execute(select(schema.node.c.device_uid)).scalar_one()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self.engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self, durable: bool = True) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends. One that is not `durable` can be lost to a power cut."""
        with self._writing, self.engine.begin() as connection:
            connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            # A deferred transaction that reads before it writes fails at once if another process wrote in between.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def close(self) -> None:
        self.engine.dispose()

    def _require_current_schema(self, migrate: bool) -> None:
        with self.reading() as connection:
            versioned = inspect(connection).has_table("alembic_version")
            revision = connection.scalar(text("SELECT version_num FROM alembic_version")) if versioned else None
        if revision == schema.REVISION:
            return
        if revision and revision > schema.REVISION:
            raise UserError(
                f"{self.path} was written by a newer dicom-node. Install that version, or restore a back-up."
            )
        if not migrate:
            raise UserError(f"{self.path} has an older format. `dicom-node start` brings it up to date.")
        from alembic import command
        from alembic.config import Config

        config = Config()
        config.set_main_option("script_location", "dicom_node.store:migrations")
        with self.writing() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


def _configure(connection: sqlite3.Connection, _: Any) -> None:
    connection.isolation_level = None  # transactions begin where `writing` says, not where the driver guesses
    for pragma in PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def note(connection: Connection, job_id: int, what: str) -> None:
    """Add a line to a job's history."""
    connection.execute(_NOTE, {"job_id": job_id, "text": what})


_NOTE = insert(schema.events).values(at=NOW)
