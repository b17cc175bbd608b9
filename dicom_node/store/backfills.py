"""Which past studies were asked for, and which have come."""

from sqlalchemy import Connection, bindparam, delete, func, insert, select

from dicom_node.screen.reasons import Status
from dicom_node.store.database import NOW, Store
from dicom_node.store.schema import backfills, jobs

PURPOSES = ("table", "keep", "send")
"""Findings alone; with the images kept; or with results for the PACS too. Each includes those before it."""
AWAITED_DAYS = 7

_AWAITING = select(backfills.c.purpose).where(
    backfills.c.study_uid == bindparam("study"), ~backfills.c.done, backfills.c.at + 0 > NOW - AWAITED_DAYS * 86400
)


def awaiting(connection: Connection, study_uid: str) -> str | None:
    """The purpose for which the PACS was asked to move this study here. It may do so after the asker has gone."""
    return connection.scalar(_AWAITING, {"study": study_uid})


def is_known(store: Store, study_uid: str, purpose: str) -> bool:
    """Whether an earlier backfill, or a live route, has done for this study all that the purpose needs."""
    with store.reading() as connection:
        earlier = connection.execute(select(backfills).where(backfills.c.study_uid == study_uid)).first()
        if earlier and earlier.done and PURPOSES.index(earlier.purpose) >= PURPOSES.index(purpose):
            return True
        live = select(jobs.c.held).where(
            jobs.c.study_uid == study_uid,
            jobs.c.backfill.is_(None),
            (jobs.c.status + "").in_((Status.QUEUED, Status.ANALYZED)),
        )
        return any(purpose != "send" or not held for held in connection.scalars(live))


def mark(store: Store, study_uid: str, patient_id: str, purpose: str, done: bool) -> None:
    with store.writing(about=study_uid) as connection:
        connection.execute(delete(backfills).where(backfills.c.study_uid == study_uid))
        row = {"study_uid": study_uid, "patient_id": patient_id, "purpose": purpose, "done": done}
        connection.execute(insert(backfills).values(at=NOW, **row))


def queued(store: Store) -> tuple[int, int]:
    """How many live images wait for analysis, and how many of a backfill's."""
    with store.reading() as connection:
        counts = select(func.count(), func.count(jobs.c.backfill)).where(jobs.c.status == Status.QUEUED)
        every, past = connection.execute(counts).one()
    return every - past, past
