"""What a candidate model says of the images that the active one has seen."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, Row, and_, delete, exists, func, insert, select, update

from dicom_node.screen.reasons import Reason, Status
from dicom_node.store.database import NOW, Store
from dicom_node.store.schema import jobs, opinions

ABANDONED_SECONDS = 600
LOOK_BACK = 200  # jobs, since they are not finished in the order of their numbers
_CURRENT = and_(
    (jobs.c.status + "").in_((Status.ANALYZED, Status.SKIPPED)),
    jobs.c.replaced_by.is_(None),
    func.coalesce(jobs.c.reason_code, "") != Reason.WITHDRAWN.code,
)


def claim(store: Store, digest: str, after: int) -> tuple[int, Row[Any] | None]:
    """Where to look from next time, and a job that no node has taken for this candidate."""
    its = and_(opinions.c.job_id == jobs.c.id, opinions.c.digest == digest)
    taken = exists().where(its, opinions.c.summary.is_not(None) | (opinions.c.at > NOW - ABANDONED_SECONDS))
    open_jobs = select(jobs).where(_CURRENT, (jobs.c.file + "").is_not(None), ~jobs.c.model.contains(digest), ~taken)
    with store.reading() as connection:
        newest = connection.scalar(select(func.max(jobs.c.id))) or 0
        job = connection.execute(open_jobs.where(jobs.c.id > after - LOOK_BACK).order_by(jobs.c.id).limit(1)).first()
    if not job:
        return newest, None
    with store.writing(durable=False, about=job.sop_instance_uid) as connection:
        if not connection.execute(open_jobs.where(jobs.c.id == job.id)).first():
            return after, None
        connection.execute(delete(opinions).filter_by(job_id=job.id, digest=digest))
        connection.execute(insert(opinions).values(job_id=job.id, digest=digest, at=NOW))
    return job.id, job


def record(store: Store, job: Row[Any], digest: str, summary: dict[str, Any]) -> None:
    with store.writing(durable=False, about=job.sop_instance_uid) as connection:
        connection.execute(update(opinions).filter_by(job_id=job.id, digest=digest).values(summary=summary))


def compared(connection: Connection, digest: str) -> Iterator[dict[str, Any]]:
    """Two models agree if both give no score, or both give the same result for each finding that they share."""
    both = select(jobs, opinions.c.summary).join(opinions).where(opinions.c.digest == digest, _CURRENT)
    for job in connection.execute(both.where(opinions.c.summary.is_not(None)).order_by(jobs.c.id)):
        ours, theirs = job.findings or {}, job.summary.get("findings") or {}
        same = all(ours[name]["result"] == theirs[name]["result"] for name in ours.keys() & theirs.keys())
        yield {
            "id": job.id,
            "accession": job.accession,
            "agree": same and bool(ours) == bool(theirs),
            "served": {"status": job.status, "reason": job.reason, "findings": ours, "model": job.model},
            "candidate": {"status": job.summary["status"], "reason": job.summary["reason"], "findings": theirs},
        }
