"""How many images each scanner gave in each week, by outcome and score band. Nothing here names a patient."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, select, text

from dicom_node.store.dialects import distinct_values
from dicom_node.store.schema import tallies

WHOLE_IMAGE = ""
_COUNT = text(
    "INSERT INTO tallies (scanner, week, finding, outcome, band, images) "
    "VALUES (:scanner, :week, :finding, :outcome, :band, :images) "
    "ON CONFLICT (scanner, week, finding, outcome, band) DO UPDATE SET images = tallies.images + excluded.images"
)


class Tally(NamedTuple):
    scanner: str
    week: int
    finding: str
    outcome: str
    band: int
    images: int = 1


def add(connection: Connection, rows: Sequence[Tally]) -> None:
    connection.execute(_COUNT, [row._asdict() for row in rows])


def first_weeks(connection: Connection) -> dict[str, int]:
    first = select(func.min(tallies.c.week)).where(tallies.c.scanner == bindparam("name"))
    weeks = {name: connection.scalar(first, {"name": name}) for name in distinct_values(connection, tallies.c.scanner)}
    return {name: week for name, week in weeks.items() if week is not None}  # unless it was forgotten a moment ago


def of(connection: Connection, scanner: str, weeks: Collection[int]) -> Sequence[tuple[int, str, str, int, int]]:
    """Week, finding, outcome, band and images."""
    query = select(tallies.c.week, tallies.c.finding, tallies.c.outcome, tallies.c.band, tallies.c.images)
    return connection.execute(query.where(tallies.c.scanner == scanner, tallies.c.week.in_(weeks))).all()


def forget(connection: Connection, scanner: str) -> bool:
    return bool(connection.execute(delete(tallies).where(tallies.c.scanner == scanner)).rowcount)
