"""Who was given which study to read blind. A review is filed under one of the study's images."""

import secrets
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, delete, exists, func, insert, select, update

from dicom_node.domain.job import Job
from dicom_node.domain.reading import DISPUTED
from dicom_node.store.access_schema import audit
from dicom_node.store.analyses import SCORED
from dicom_node.store.database import NOW
from dicom_node.store.dialects import Unindexed
from dicom_node.store.schema import analyses, instances, reviews, study_labels

SAMPLE = 50
_other, _its_job = instances.alias(), analyses.alias()
_IN_THE_STUDY = _other.c.study_id == instances.c.study_id
_READABLE = select(instances.c.study_id).select_from(analyses.join(instances)).where(SCORED)
_HAS_ALL_PICTURES = ~exists().where(
    _IN_THE_STUDY,
    _its_job.c.instance_id == _other.c.id,
    _its_job.c.replaced_by.is_(None),
    Unindexed(_its_job.c.result).is_not(None),
    Unindexed(_its_job.c.file).is_(None),
)
_IS_LABELLED = exists().where(study_labels.c.study_id == instances.c.study_id)


class Viewer(NamedTuple):
    """A reader, as the audit trail knows them."""

    id: str
    revealing: Collection[str]
    """The actions that show a study's picture together with the model's answer."""


def _has_seen(viewer: Viewer) -> ColumnElement[bool]:
    return exists().where(
        _IN_THE_STUDY,
        _its_job.c.instance_id == _other.c.id,
        audit.c.job_id == _its_job.c.id,
        func.coalesce(audit.c.user_id, audit.c.user_name) == viewer.id,
        Unindexed(audit.c.action).in_(viewer.revealing),
    )


def _open_to(viewer: Viewer) -> Select[Any]:
    is_taken = exists().where(
        _IN_THE_STUDY,
        reviews.c.instance_id == _other.c.id,
        reviews.c.answered_at.is_(None) | (Unindexed(reviews.c.reader_id) == viewer.id),
    )
    return _READABLE.where(_HAS_ALL_PICTURES, ~is_taken, ~_has_seen(viewer))


def has_seen(connection: Connection, viewer: Viewer, study_id: int) -> bool:
    return bool(connection.scalar(select(instances.c.id).where(instances.c.study_id == study_id, _has_seen(viewer))))


def wanting_another_reader(connection: Connection, viewer: Viewer) -> list[int]:
    """Some studies that were drawn for a second reader, or whose readers disagree."""
    drawn = select(_other.c.study_id).select_from(reviews.join(_other)).where(reviews.c.wants_second)
    wanted = drawn.union(select(study_labels.c.study_id).where(study_labels.c.label == DISPUTED))
    return list(connection.scalars(_open_to(viewer).where(instances.c.study_id.in_(wanted)).limit(SAMPLE)))


def unlabelled_sample(connection: Connection, viewer: Viewer) -> list[int]:
    """Spool names are random, so those after a random name are a sample that owes nothing to the images."""
    ordered = _open_to(viewer).where(~_IS_LABELLED).order_by(analyses.c.file).limit(SAMPLE)
    start = secrets.token_hex(16)
    found = list(connection.scalars(ordered.where(analyses.c.file >= start)))
    rest = ordered.where(analyses.c.file > "", analyses.c.file < start).limit(SAMPLE - len(found))
    return found + list(connection.scalars(rest))


def start(connection: Connection, reader_id: str, job: Job) -> str:
    """Gives the ticket."""
    ticket = secrets.token_hex(16)
    connection.execute(
        insert(reviews).values(ticket=ticket, instance_id=job.instance_id, reader_id=reader_id, drawn_at=NOW)
    )
    return ticket


def unanswered(connection: Connection, reader_id: str) -> dict[str, int]:
    """The study of each ticket, the oldest first."""
    mine = select(reviews.c.ticket, instances.c.study_id).join(instances).where(reviews.c.reader_id == reader_id)
    mine = mine.where(reviews.c.answered_at.is_(None)).order_by(reviews.c.drawn_at)
    return dict(connection.execute(mine).all())


def _of_study(study_id: int) -> ColumnElement[bool]:
    return reviews.c.instance_id.in_(select(instances.c.id).where(instances.c.study_id == study_id))


def close(connection: Connection, ticket: str, study_id: int, wants_second: bool) -> None:
    connection.execute(update(reviews).where(_of_study(study_id)).values(wants_second=False))
    connection.execute(update(reviews).filter_by(ticket=ticket).values(answered_at=NOW, wants_second=wants_second))


def reopen(connection: Connection, reader_id: str, study_id: int) -> None:
    """It comes before the one that the reader has been given since."""
    mine = update(reviews).where(_of_study(study_id), reviews.c.reader_id == reader_id)
    first = select(func.min(reviews.c.drawn_at)).where(
        reviews.c.reader_id == reader_id, reviews.c.answered_at.is_(None)
    )
    drawn_at = func.coalesce(first.correlate(None).scalar_subquery(), NOW) - 1
    connection.execute(mine.values(answered_at=None, wants_second=False, drawn_at=drawn_at))


def remove(connection: Connection, ticket: str) -> None:
    connection.execute(delete(reviews).filter_by(ticket=ticket))


def release(connection: Connection, seconds: float, reader_ids: Collection[str]) -> None:
    """Give back the unanswered reviews that are older than this, or whose reader is none of these."""
    is_stale = (reviews.c.drawn_at < NOW - seconds) | reviews.c.reader_id.not_in(reader_ids)
    connection.execute(delete(reviews).where(reviews.c.answered_at.is_(None), is_stale))
