"""The audit trail: who saw or changed what.

A line names its patient only by the key of their record, so a purge leaves nothing of them here.
"""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, bindparam, func, insert, literal, select

from dicom_node.store.access_schema import audit
from dicom_node.store.database import NOW, Store
from dicom_node.store.dialects import Unindexed
from dicom_node.store.schema import Text, analyses, instances, patients, studies

BATCH, NO_END = 1000, 2**62
_SAID = ("action", "user_name", "user_id", "route", "address")
_FOR_JOBS = (
    insert(audit)
    .from_select(
        ["at", "job_id", "patient", *_SAID],
        select(NOW, analyses.c.id, studies.c.patient, *(bindparam(f"its_{name}", type_=Text) for name in _SAID))
        .select_from(analyses.join(instances).join(studies))
        .where(analyses.c.id.in_(bindparam("jobs", expanding=True))),
    )
    .returning(audit.c.job_id)
)


class Actor(NamedTuple):
    user_name: str
    user_id: str | None = None
    route: str | None = None
    address: str | None = None


class Line(NamedTuple):
    id: int
    at: float
    user_name: str
    user_id: str | None
    route: str | None
    address: str | None
    action: str
    job_id: int | None
    patient_id: str | None
    issuer: str | None
    accession: str | None
    """None once the job is deleted."""


_LINES = select(
    *audit.c["id", "at", "user_name", "user_id", "route", "address", "action", "job_id"],
    *patients.c["patient_id", "issuer"],
    analyses.c.accession,
).select_from(audit.outerjoin(patients).outerjoin(analyses, analyses.c.id == audit.c.job_id))


@dataclass(frozen=True)
class Search:
    patient_id: str | None = None
    issuer: str | None = None
    user_name: str | None = None
    first_day: date | None = None
    last_day: date | None = None
    job_id: int | None = None


def writing(store: Store, durable: bool = False) -> AbstractContextManager[Connection]:
    """A transaction beside which images are still received, but no other line is written.

    Write lines only in this, or in one that runs alone: forwarding needs them committed in the order of their ids.
    """
    return store.writing(durable, about="the audit trail")


def record(connection: Connection, actor: Actor, action: str, job_ids: Iterable[int] = ()) -> None:
    """One line for each job, or one with no patient if there is none."""
    said, jobs = {"action": action, **actor._asdict()}, iter(wanted := dict.fromkeys(job_ids))
    unowned: list[int | None] = [] if wanted else [None]
    while batch := list(islice(jobs, BATCH)):
        found = connection.scalars(_FOR_JOBS, {f"its_{name}": said[name] for name in _SAID} | {"jobs": batch})
        unowned += sorted(set(batch).difference(found))
    if unowned:
        connection.execute(insert(audit).values(at=NOW, **said), [{"job_id": job_id} for job_id in unowned])


def _lower(text: str) -> ColumnElement[str]:
    return func.lower(literal(text, Text))


def patients_with(connection: Connection, patient_id: str, issuer: str | None) -> list[int]:
    """The keys of those with this ID; or if there is none, with this ID in another letter case."""
    query = select(patients.c.id).where(*[patients.c.issuer == issuer] * (issuer is not None))
    exact = connection.scalars(query.where(patients.c.patient_id == patient_id)).all()
    return list(exact or connection.scalars(query.where(func.lower(patients.c.patient_id) == _lower(patient_id))))


def _conditions(connection: Connection, search: Search) -> list[ColumnElement[bool]]:
    """All but the period. Only the narrowest condition gets to use its index."""
    found: list[ColumnElement[bool]] = [audit.c.job_id == search.job_id] if search.job_id else []
    if search.patient_id:
        found.append(audit.c.patient.in_(patients_with(connection, search.patient_id, search.issuer)))
    if search.user_name:
        name = Unindexed(audit.c.user_name) if found else audit.c.user_name
        found.append(func.lower(name) == _lower(search.user_name))
    return found


def _page(connection: Connection, search: Search, before: int | None) -> Select[*tuple[Any, ...]]:
    query = _LINES.where(*(conditions := _conditions(connection, search)))
    first = datetime.combine(search.first_day, time.min).timestamp() if search.first_day else 0.0
    last = datetime.combine(search.last_day, time.max).timestamp() if search.last_day else float(NO_END)
    if conditions or not (search.first_day or search.last_day):
        query = query.where(Unindexed(audit.c.at).between(first, last), audit.c.id < (before or NO_END))
        return query.order_by(audit.c.id.desc())
    # A period alone is walked by its own index. That order differs from the ids' only where a clock stepped back.
    if before:
        at = connection.scalar(select(audit.c.at).where(audit.c.id <= before).order_by(audit.c.id.desc()).limit(1)) or 0
        query, last = query.where((audit.c.at < at) | (audit.c.id < before)), min(last, at)
    return query.where(audit.c.at.between(first, last)).order_by(audit.c.at.desc(), audit.c.id.desc())


def pages(store: Store, search: Search, size: int, before: int | None = None) -> Iterator[list[Line]]:
    """The lines that match, newest first. No connection is held between pages."""
    while True:
        with store.reading() as connection:
            page = [Line(*row) for row in connection.execute(_page(connection, search, before).limit(size))]
        if not page:
            return
        yield page
        before = page[-1].id


def after(connection: Connection, line_id: int) -> list[Line]:
    """The next lines, oldest first."""
    query = _LINES.where(audit.c.id > line_id).order_by(audit.c.id).limit(BATCH)
    return [Line(*row) for row in connection.execute(query)]


def beginning(connection: Connection) -> float | None:
    """When the oldest line that is kept was written."""
    return connection.scalar(select(func.min(audit.c.at)))
