"""What a model says of images that another has scored: a candidate, or the successor on the labelled studies."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, and_, delete, exists, func, insert, select, update

from dicom_node.domain.analysis import AnalysisRecord
from dicom_node.domain.job import Job
from dicom_node.domain.reasons import Status
from dicom_node.store import answers
from dicom_node.store.analyses import JOBS, STANDING, as_job
from dicom_node.store.database import NOW, Store
from dicom_node.store.dialects import Unindexed
from dicom_node.store.schema import analyses, candidate_results, instances, study_labels

ABANDONED_SECONDS = 600
LOOK_BACK = 200  # jobs, since they are not finished in the order of their numbers
_CURRENT = and_(Unindexed(analyses.c.status).in_((Status.ANALYZED, Status.SKIPPED)), STANDING)
_its = candidate_results.c


def claim(store: Store, digest: str, after: int, only_labelled: bool = False) -> tuple[int, Job | None]:
    """Where to look from next time, and a job that no node has taken for this candidate."""
    is_fresh = _its.summary.is_not(None) | (_its.at > NOW - ABANDONED_SECONDS)
    taken = exists().where(_its.job_id == analyses.c.id, _its.digest == digest, is_fresh)
    open_jobs = JOBS.where(_CURRENT, Unindexed(analyses.c.file).is_not(None), analyses.c.model_digest != digest, ~taken)
    if only_labelled:
        labelled = select(instances.c.id).where(instances.c.study_id.in_(select(study_labels.c.study_id)))
        open_jobs = open_jobs.where(analyses.c.instance_id.in_(labelled.correlate(None)))
    with store.reading() as connection:
        newest = connection.scalar(select(func.max(analyses.c.id))) or 0
        number = Unindexed(analyses.c.id) if only_labelled else analyses.c.id  # the labels are the shorter way
        job = connection.execute(open_jobs.where(number > after - LOOK_BACK).order_by(number).limit(1)).first()
    if not job:
        return newest, None
    with store.writing(durable=False, about=job.sop_instance_uid) as connection:
        if not connection.execute(open_jobs.where(analyses.c.id == job.id)).first():
            return after, None
        connection.execute(delete(candidate_results).filter_by(job_id=job.id, digest=digest))
        connection.execute(insert(candidate_results).values(job_id=job.id, digest=digest, at=NOW))
    return job.id, as_job(job)


def write(store: Store, job: Job, digest: str, record: AnalysisRecord) -> None:
    with store.writing(durable=False, about=job.sop_instance_uid) as connection:
        its = update(candidate_results).filter_by(job_id=job.id, digest=digest)
        connection.execute(its.values(summary=record.as_json()))
        answers.refresh(connection, job.study.id)


def remove(connection: Connection, job_id: int) -> None:
    connection.execute(delete(candidate_results).where(_its.job_id == job_id))


def results(connection: Connection, digest: str) -> Iterator[tuple[Job, dict[str, Any]]]:
    both = JOBS.add_columns(_its.summary).join(candidate_results, _its.job_id == analyses.c.id)
    rows = connection.execute(
        both.where(_its.digest == digest, _CURRENT, _its.summary.is_not(None)).order_by(_its.job_id)
    )
    return ((as_job(row), row.summary) for row in rows)
