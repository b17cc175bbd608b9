"""Analyses, each read as a job with its instance, study and patient."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, and_, bindparam, delete, func, insert, select, update

from dicom_node.domain.analysis import AnalysisRecord, Conclusion, FindingRecord, ModelId
from dicom_node.domain.identity import Identity
from dicom_node.domain.job import Job, Study
from dicom_node.domain.patient import Patient
from dicom_node.domain.reasons import Reason, Status
from dicom_node.domain.task import Outcome
from dicom_node.store.database import NOW
from dicom_node.store.dialects import Unindexed
from dicom_node.store.schema import analyses, instances, patients, studies

RECORDS = analyses.join(instances).join(studies).join(patients)
JOBS = select(
    analyses,
    *instances.c["sop_instance_uid", "study_id"],
    *studies.c["public_id", "study_uid", "study_date"],
    studies.c.result.label("study_result"),
    studies.c.priority.label("study_priority"),
    *patients.c["patient_id", "issuer"],
).select_from(RECORDS)
SCORED = and_(Unindexed(analyses.c.status) == Status.ANALYZED, analyses.c.replaced_by.is_(None))
STANDING = and_(analyses.c.replaced_by.is_(None), func.coalesce(analyses.c.reason_code, "") != Reason.WITHDRAWN.code)

# Statements on every image's path are built once.
_INSERT = insert(analyses).values(received_at=NOW, status=Status.QUEUED)
_UPDATE = update(analyses).where(analyses.c.id == bindparam("job"))
_FINISH = _UPDATE.values(pixels_since=NOW)
_BY_ID = JOBS.where(analyses.c.id == bindparam("job"))
_BY_UID = JOBS.where(instances.c.sop_instance_uid == bindparam("uid")).order_by(analyses.c.id)
_PLACE = (
    select(func.count())
    .select_from(analyses.join(instances))
    .where(instances.c.study_id == bindparam("study"), Unindexed(analyses.c.id) <= bindparam("job"))
)
_EARLIER_STUDIES = JOBS.where(
    studies.c.patient == select(studies.c.patient).where(studies.c.id == bindparam("study")).scalar_subquery(),
    studies.c.id != bindparam("study"),
    Unindexed(studies.c.study_date).between("0", bindparam("day")),
    analyses.c.model_digest == bindparam("digest"),
    SCORED,
)


def as_job(row: Row[Any]) -> Job:
    """From a row of JOBS."""
    patient = Patient(row.patient_id, row.issuer)
    study = (row.study_id, row.public_id, patient, row.study_uid, row.study_date, row.study_result, row.study_priority)
    model = ModelId(row.model_name, row.model_version, row.model_digest, row.model_runtime)
    made: dict[str, Any] = {
        "study": Study(*study),
        "identity": row.identity and Identity(**row.identity),
        "status": Status(row.status),
        "findings": {name: FindingRecord.from_json(one) for name, one in (row.findings or {}).items()},
        "conclusion": Conclusion(row.headline, row.impression, row.priority),
        "notes": row.notes or [],
        "model": model if model.name else None,
    }
    columns = row._mapping
    return Job(**{name: made[name] if name in made else columns[name] for name in Job.__dataclass_fields__})


def get(connection: Connection, job_id: int) -> Job | None:
    row = connection.execute(_BY_ID, {"job": job_id}).first()
    return as_job(row) if row else None


def with_uid(connection: Connection, sop_instance_uid: str) -> list[Job]:
    """In any study, oldest first."""
    return list(map(as_job, connection.execute(_BY_UID, {"uid": sop_instance_uid})))


def of_study_uid(connection: Connection, study_uid: str) -> list[Job]:
    """Under any patient, oldest first."""
    return list(map(as_job, connection.execute(JOBS.where(studies.c.study_uid == study_uid).order_by(analyses.c.id))))


def place_in_study(connection: Connection, job: Job) -> int:
    return connection.scalar(_PLACE, {"study": job.study.id, "job": job.id}) or 1


def scored_until(connection: Connection, job: Job, day: str, model_digest: str) -> list[Job]:
    """The current images of the patient's other studies, up to that day, that this model scored."""
    rows = connection.execute(_EARLIER_STUDIES, {"study": job.study.id, "day": day, "digest": model_digest})
    return list(map(as_job, rows))


def add(connection: Connection, instance_id: int, sender: str, identity: Identity | None, **more: str | None) -> int:
    columns = {"instance_id": instance_id, "sender": sender} | _identity_columns(identity) | more
    return int(connection.execute(_INSERT, columns).inserted_primary_key[0])  # type: ignore[index]


def change(connection: Connection, job_id: int, **columns: object) -> None:
    connection.execute(_UPDATE, {"job": job_id} | columns)


def remove(connection: Connection, job_id: int) -> None:
    connection.execute(delete(analyses).where(analyses.c.id == job_id))


def write_outcome(connection: Connection, job_id: int, outcome: Outcome, **more: object) -> None:
    columns = {"overlay": outcome.overlay, "fingerprint": outcome.fingerprint, "pixels": outcome.pixels}
    model: Sequence[str | None] = outcome.model or [None] * len(ModelId._fields)
    columns |= {f"model_{name}": value for name, value in zip(ModelId._fields, model, strict=True)}
    write_record(connection, job_id, outcome.record, **columns, **more)


def write_record(connection: Connection, job_id: int, record: AnalysisRecord, **more: object) -> None:
    """If the job has a file, its retention starts now."""
    statement = _FINISH if more.pop("has_files", True) else _UPDATE
    connection.execute(statement, {"job": job_id, "result": record.result} | record.as_json() | more)


def replace_file(connection: Connection, job_id: int, file: str, identity: Identity) -> None:
    connection.execute(_FINISH, {"job": job_id, "file": file} | _identity_columns(identity))


def restart_retention(connection: Connection, job_id: int | None) -> None:
    connection.execute(_FINISH, {"job": job_id})


def _identity_columns(identity: Identity | None) -> dict[str, Any]:
    return {"accession": identity.accession, "identity": identity.as_json()} if identity else {}
