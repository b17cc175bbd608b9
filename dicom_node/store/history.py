"""Answers to "what happened to accession X?"."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, false, func, select, union

from dicom_node import UserError
from dicom_node.domain.analysis import Conclusion
from dicom_node.domain.job import Job
from dicom_node.domain.reasons import Status
from dicom_node.store.analyses import JOBS, RECORDS, as_job
from dicom_node.store.dialects import Unindexed, unindexed_state
from dicom_node.store.schema import (
    UNFINISHED,
    analyses,
    deliveries,
    destinations,
    events,
    instances,
    patients,
    results,
    studies,
)

PAGE = 500
_IDS = select(analyses.c.id).select_from(RECORDS).correlate(None)
_SENT = select(results.c.job_id).join(deliveries)
GROUPS = {
    "undelivered": _SENT.where(deliveries.c.state.in_(UNFINISHED)),
    "refused": _SENT.where(deliveries.c.state == "refused"),
    "withdrawn": _SENT.where(results.c.standing == "withdrawn", results.c.payload.is_(None), deliveries.c.maybe_stored),
    "misfiled": _IDS.where(analyses.c.misfiled),
    "retryable": _IDS.where(
        analyses.c.status == Status.FAILED, Unindexed(analyses.c.file).is_not(None), analyses.c.replaced_by.is_(None)
    ),
}


@dataclass(frozen=True)
class Search:
    sop_instance_uid: str | None = None
    accession: str | None = None
    patient_id: str | None = None
    text: str | None = None
    """An accession number or a patient ID."""
    study_id: int | None = None
    groups: Sequence[str] = ()
    day: date | None = None
    result: str | None = None
    status: str | None = None
    first_day: date | None = None
    last_day: date | None = None
    only_current: bool = False
    before: int | None = None

    def conditions(self) -> list[ColumnElement[bool]]:
        if self.result and self.status not in (None, Status.ANALYZED):
            return [false()]
        narrow = [GROUPS[name] for name in self.groups]
        for column, value in [
            (instances.c.sop_instance_uid, self.sop_instance_uid),
            (analyses.c.accession, self.accession),
            (patients.c.patient_id, self.patient_id),
            (studies.c.id, self.study_id),
            (studies.c.study_date, self.day and f"{self.day:%Y%m%d}"),
        ]:
            narrow += [] if value is None else [_IDS.where(column == value)]
        found: list[ColumnElement[bool]] = [analyses.c.id.in_(ids) for ids in narrow]
        if self.text:
            either = (_IDS.where(column == self.text) for column in (analyses.c.accession, patients.c.patient_id))
            found.append(analyses.c.id.in_(union(*either)))
        for column, value in [(analyses.c.result, self.result), (analyses.c.status, self.status)]:
            if value:  # only the narrowest condition gets to use its index
                found.append((Unindexed(column) if found else column) == value)
        found += [Unindexed(studies.c.study_date) >= f"{self.first_day:%Y%m%d}"] if self.first_day else []
        found += [Unindexed(studies.c.study_date).between("0", f"{self.last_day:%Y%m%d}")] if self.last_day else []
        found += [analyses.c.id < self.before] if self.before else []
        return found + [analyses.c.replaced_by.is_(None)] * self.only_current


def named(connection: Connection, name: str) -> list[Job]:
    """The job with this number, or else the jobs with this accession number or SOP Instance UID."""
    numbered = name.isascii() and name.isdigit() and len(name) < 18
    found = _jobs(connection, analyses.c.id == int(name)) if numbered else []
    either = union(*(_IDS.where(column == name) for column in (analyses.c.accession, instances.c.sop_instance_uid)))
    otherwise = _jobs(connection, analyses.c.id.in_(either)) if name else []
    if found and otherwise and found != otherwise:
        raise UserError(f"{name} is both a job's number and an accession number. Name the job by its SOP Instance UID.")
    if not (found or otherwise):
        raise UserError(f"No job has the number, accession number or SOP Instance UID {name!r}.")
    return found or otherwise


def _jobs(connection: Connection, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Job]:
    return list(map(as_job, connection.execute(JOBS.where(*conditions).order_by(analyses.c.id).limit(limit))))


def newest(connection: Connection, search: Search, count: int | None) -> list[Job]:
    query = JOBS.where(*search.conditions()).order_by(analyses.c.id.desc()).limit(count)
    return list(map(as_job, connection.execute(query)))


def unidentified(connection: Connection) -> list[Job]:
    """The jobs with a file whose header could not be read."""
    return _jobs(
        connection,
        *Search(patient_id="").conditions(),
        analyses.c.identity.is_(None),
        Unindexed(analyses.c.file).is_not(None),
    )


def numbers(connection: Connection, search: Search) -> list[int]:
    return list(connection.scalars(_IDS.where(*search.conditions()).order_by(analyses.c.id)))


def find(connection: Connection, search: Search, last: int | None = None) -> Iterator[dict[str, Any]]:
    """The jobs that match, or the last few of them, oldest first."""
    conditions, after = search.conditions(), 0
    if last is not None:
        after = connection.scalar(_IDS.where(*conditions).order_by(analyses.c.id.desc()).offset(last).limit(1)) or 0
    while page := _jobs(connection, *conditions, analyses.c.id > after, limit=PAGE):
        yield from summaries(connection, page)
        after = page[-1].id


def finding_names(connection: Connection, search: Search) -> list[str]:
    """One image of each model tells which findings there are."""
    scored = _IDS.where(*search.conditions(), Unindexed(analyses.c.result).is_not(None))
    examples = scored.with_only_columns(func.max(analyses.c.id)).group_by(analyses.c.model_digest)
    jobs = _jobs(connection, analyses.c.id.in_(examples))
    return list(dict.fromkeys(name for job in jobs for name in job.findings))


def summaries(connection: Connection, jobs: Sequence[Job]) -> Iterator[dict[str, Any]]:
    """As `jobs list --json` prints them."""
    sent = _deliveries(connection, [job.id for job in jobs])
    for job in jobs:
        is_done, study = job.status is not Status.QUEUED, job.study
        yield {
            "id": job.id,
            "sop_instance_uid": job.sop_instance_uid,
            "status": str(job.status),
            "reason": job.reason,
            "reason_code": job.reason_code,
            **(job.conclusion if is_done else Conclusion())._asdict(),
            "findings": {name: one.as_json() for name, one in job.findings.items() if is_done},
            "notes": job.notes * is_done,
            "result": job.result if is_done else None,
            "accession": job.accession,
            "patient_id": study.patient.id,
            "issuer": study.patient.issuer,
            "study_uid": study.uid,
            "study_date": study.date,
            "study": {"id": study.public_id, "result": study.result, "priority": study.priority},
            "sender": job.sender,
            "model": job.model and str(job.model),
            "held": job.held,
            "replaced_by": job.replaced_by,
            "misfiled": job.misfiled,
            "backfill": bool(job.backfill),
            "received_at": moment(job.received_at),
            "deliveries": sent[job.id],
        }


def _deliveries(connection: Connection, job_ids: Sequence[int]) -> dict[int, list[dict[str, Any]]]:
    note = deliveries.alias()
    rejected = select(note.c.id).where(
        note.c.result_id == results.c.rejected_by,
        Unindexed(note.c.destination) == deliveries.c.destination,
        unindexed_state(note) == "delivered",
    )
    query = (
        select(
            results,
            *deliveries.c["destination", "state", "attempts", "error", "maybe_stored"],
            destinations.c.error.label("outage"),
            rejected.exists().label("rejected"),
        )
        .select_from(results.join(deliveries).outerjoin(destinations, destinations.c.name == deliveries.c.destination))
        .where(results.c.job_id.in_(job_ids))
        .order_by(deliveries.c.id)
    )
    shown = ("kind", "destination", "state", "attempts", "standing", "maybe_stored", "rejected")
    sent: dict[int, list[dict[str, Any]]] = {job_id: [] for job_id in job_ids}
    for row in connection.execute(query).mappings():
        error = (row["state"] == "pending" and row["outage"]) or row["error"]
        sent[row["job_id"]].append(
            {key: row[key] for key in (*shown, "series_uid", "sop_instance_uid")} | {"error": error}
        )
    return sent


def timeline(connection: Connection, job: Job) -> list[tuple[str, str]]:
    later = connection.execute(
        select(events.c.at, events.c.text).where(events.c.job_id == job.id).order_by(events.c.id)
    )
    return [(moment(at), what) for at, what in [(job.received_at, f"received from {job.sender}"), *later]]


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="milliseconds")


def delivery_state(job: dict[str, Any]) -> str:
    if job["replaced_by"]:
        return "replaced"
    states = {delivery["state"] for delivery in job["deliveries"] if delivery["standing"] == "current"}
    worst = next((state for state in ("refused", "pending", "uncommitted", "delivered") if state in states), "-")
    return "withdrawn" if job["reason_code"] == "withdrawn" else "held" if job["held"] else worst


def to_delete(job: dict[str, Any]) -> Iterator[str]:
    for one in job["deliveries"]:
        if one["standing"] == "withdrawn" and one["maybe_stored"] and one["series_uid"]:
            what = "got a rejection note; check that it hides" if one["rejected"] else "delete by hand"
            where = f"instance {one['sop_instance_uid']} in series {one['series_uid']}"
            yield f"{one['destination']}: {what} the {one['kind']}, {where}"
    if job["misfiled"]:
        yield f"When they are gone, run `dicom-node jobs confirm {job['id']}`."
