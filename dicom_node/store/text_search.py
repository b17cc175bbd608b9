"""Find studies by part of a name or number. Both databases keep an index of its pieces of up to three letters."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, Integer, bindparam, column, func, literal_column, table
from sqlalchemy.dialects.postgresql import array

from dicom_node.store.schema import studies

PIECE = 3
INDEX = table("study_search", column("rowid", Integer))
"""SQLite's full-text table. Triggers keep it current. PostgreSQL has ordinary indexes instead."""


def _visible(text: str) -> ColumnElement[str]:
    """PostgreSQL must see the text, to choose between its index and a scan."""
    return bindparam(None, text, literal_execute=True)


def contains(words: Sequence[str], dialect: str) -> list[ColumnElement[bool]]:
    """The words hold only letters and digits. PostgreSQL finds the index for each condition by itself."""
    found: list[ColumnElement[bool]] = []
    for word in words:
        text: ColumnElement[str] = studies.c.search_text
        if len(word) < PIECE and dialect == "postgresql":
            found.append(func.short_pieces(text).collate("C").bool_op("@>")(array([_visible(word)])))
            text = text.collate("C")  # keeps the trigram index out, which cannot find so short a word
        found.append(text.like(_visible(f"%{word}%")))
    return found


def matching(words: Sequence[str]) -> ColumnElement[bool]:
    """The rows of INDEX that have every piece of these words. A shorter word is one piece."""
    pieces = dict.fromkeys(word[at : at + PIECE] for word in words for at in range(max(len(word) - PIECE, 0) + 1))
    return literal_column(INDEX.name).op("MATCH")(" ".join(f'"{piece}"' for piece in pieces))


def forget_deleted(connection: Connection) -> None:
    """SQLite's index keeps the pieces of a deleted row until its parts are merged."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"INSERT INTO {INDEX.name} ({INDEX.name}) VALUES ('optimize')")
