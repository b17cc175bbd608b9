"""The ledger of readings. A reading has a row for each image that it was made on, so it follows their pixels."""

import secrets
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, bindparam, delete, exists, func, insert, select, update

from dicom_node.domain.job import Job
from dicom_node.domain.reading import REVIEW, Answers, Reader, Reading
from dicom_node.store.analyses import RECORDS, SCORED, STANDING
from dicom_node.store.database import NOW
from dicom_node.store.schema import analyses, instances, label_imports, node, patients, readings, reviews

_IN_STUDIES = select(
    readings,
    instances.c.study_id,
    exists().where(analyses.c.instance_id == readings.c.instance_id, STANDING).label("stands"),
).join(instances)
_OF_STUDY = _IN_STUDIES.where(instances.c.study_id == bindparam("study")).order_by(readings.c.id)
_WITH_ACCESSION = (
    select(instances.c.study_id, patients.c.patient_id)
    .select_from(RECORDS)
    .where(analyses.c.accession.in_(bindparam("spellings", expanding=True)), SCORED)
)
_IS_KEPT = readings.c.withdrawn_at.is_(None)


class Import(NamedTuple):
    id: int
    at: float
    user_name: str
    findings: list[str]
    studies: int
    undone_at: float | None


def add(
    connection: Connection, jobs: Sequence[Job], reader: Reader, origin: str, answers: Answers, import_id: int | None
) -> None:
    """One reading of these jobs' images."""
    shared = {"reading": secrets.token_hex(12), "origin": origin, "reader_id": reader.id, "reader": reader.name}
    rest = {"answers": dict(answers), "images": len(jobs), "import_id": import_id}
    connection.execute(
        insert(readings).values(at=NOW), [{"instance_id": one.instance_id} | shared | rest for one in jobs]
    )


def of_study(connection: Connection, study_id: int) -> list[Reading]:
    """Withdrawn ones too, the oldest first."""
    return _readings(connection.execute(_OF_STUDY, {"study": study_id}))


def _readings(rows: Iterable[Row[Any]]) -> list[Reading]:
    grouped: dict[str, list[Row[Any]]] = {}
    for row in rows:
        grouped.setdefault(row.reading, []).append(row)
    found = []
    for key, its in grouped.items():
        row, images = its[0], frozenset(one.instance_id for one in its if one.stands)
        made = (key, row.origin, Reader(row.reader_id, row.reader), row.at, row.answers, images)
        found.append(Reading(*made, len(images) == row.images, row.import_id, row.withdrawn_at, row.withdrawn_by))
    return found


def count(connection: Connection, origin: str, reader_id: str | None = None) -> int:
    """Of the readings that are not withdrawn."""
    theirs = [readings.c.reader_id == reader_id] if reader_id else []
    query = select(func.count(readings.c.reading.distinct())).where(_IS_KEPT, readings.c.origin == origin, *theirs)
    return connection.scalar(query) or 0


def studies_of(connection: Connection, reading_id: str) -> list[int]:
    return _study_ids(connection, readings.c.reading == reading_id)


def studies_with_readings(connection: Connection) -> list[int]:
    return _study_ids(connection, _IS_KEPT)


def _study_ids(connection: Connection, condition: ColumnElement[bool]) -> list[int]:
    theirs = instances.c.id.in_(select(readings.c.instance_id).where(condition))
    return list(connection.scalars(select(instances.c.study_id).where(theirs).distinct()))


def last_review(connection: Connection, reader_id: str) -> str | None:
    mine = select(readings.c.reading).where(readings.c.reader_id == reader_id, readings.c.origin == REVIEW, _IS_KEPT)
    return connection.scalar(mine.order_by(readings.c.id.desc()).limit(1))


def withdraw(connection: Connection, reading_ids: Collection[str], by: str) -> None:
    kept = update(readings).where(readings.c.reading.in_(reading_ids), _IS_KEPT)
    connection.execute(kept.values(withdrawn_at=NOW, withdrawn_by=by))


def clear(connection: Connection, instance_id: int) -> None:
    """The instance now holds another picture."""
    its = select(readings.c.reading).where(readings.c.instance_id == instance_id)
    withdraw(connection, connection.scalars(its).all(), "the node, because the picture changed")
    connection.execute(delete(reviews).where(reviews.c.instance_id == instance_id))


def hand_over(connection: Connection, old_instance: int, new_instance: int) -> None:
    clear(connection, new_instance)
    for table in (readings, reviews):
        connection.execute(update(table).where(table.c.instance_id == old_instance).values(instance_id=new_instance))


def studies_with_accession(connection: Connection, spellings: Collection[str]) -> list[tuple[int, str]]:
    """Those that have a scored image with one of these, each with its patient's ID."""
    return list(connection.execute(_WITH_ACCESSION, {"spellings": list(spellings)}).all())


def start_import(connection: Connection, user_name: str, findings: Sequence[str]) -> int:
    started = insert(label_imports).values(at=NOW, user_name=user_name, findings=list(findings), studies=0)
    return int(connection.execute(started.returning(label_imports.c.id)).scalar_one())


def count_imported(connection: Connection, import_id: int, studies: int) -> None:
    its = update(label_imports).where(label_imports.c.id == import_id)
    connection.execute(its.values(studies=label_imports.c.studies + studies))


def imports(connection: Connection) -> list[Import]:
    """The newest first."""
    query = select(*label_imports.c[Import._fields]).order_by(label_imports.c.id.desc())
    return [Import(*row) for row in connection.execute(query)]


def imported(connection: Connection, import_id: int, after: int, most: int) -> list[Row[Any]]:
    """The next of an import's rows that are not withdrawn: `id`, `reading` and `study_id`."""
    its = select(*readings.c["id", "reading"], instances.c.study_id).join(instances)
    its = its.where(readings.c.import_id == import_id, readings.c.id > after, _IS_KEPT)
    return list(connection.execute(its.order_by(readings.c.id).limit(most)))


def mark_undone(connection: Connection, import_id: int) -> None:
    connection.execute(update(label_imports).where(label_imports.c.id == import_id).values(undone_at=NOW))


def pseudonym_key(connection: Connection) -> bytes:
    return str(connection.execute(select(node.c.secret)).scalar_one()).encode()
