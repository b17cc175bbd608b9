"""Delete files and records."""

import contextlib
import time
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Select, Table, and_, delete, exists, or_, select, update

from dicom_node.domain.reasons import Status
from dicom_node.store import forwarding, text_search
from dicom_node.store.access_schema import audit, credentials
from dicom_node.store.analyses import RECORDS, STANDING
from dicom_node.store.database import NOW, Store, note
from dicom_node.store.dialects import Unindexed, unindexed_state
from dicom_node.store.outbox import named_files
from dicom_node.store.schema import (
    UNFINISHED,
    analyses,
    backfills,
    deliveries,
    patients,
    queue,
    readings,
    rejections,
    results,
)
from dicom_node.store.studies import remove_empty, remove_unused_patients

DAY = 86400
BATCH = 200  # rows in a transaction, so that receiving never waits long

_SETTLED = and_(
    analyses.c.status != Status.QUEUED,
    ~(exists().where(readings.c.instance_id == analyses.c.instance_id, readings.c.withdrawn_at.is_(None)) & STANDING),
    ~exists().where(
        results.c.job_id == analyses.c.id,
        deliveries.c.result_id == results.c.id,
        unindexed_state(deliveries).in_(UNFINISHED),
    ),
)
_UNDELIVERED = or_(analyses.c.status == Status.FAILED, analyses.c.held.is_not(None))


def delete_pixels(store: Store, days: float, undelivered: bool) -> None:
    """Of jobs that wait for nothing and have no label: those that failed or were held, or the others."""
    which = _UNDELIVERED if undelivered else ~_UNDELIVERED
    _delete(store, and_(analyses.c.pixels_since <= NOW - days * DAY, which, _SETTLED), records=False)


def delete_records(store: Store, days: float) -> None:
    cutoff = NOW - days * DAY
    _delete(store, and_(analyses.c.received_at <= cutoff, _SETTLED, ~analyses.c.misfiled), records=True)
    with store.writing() as connection:
        connection.execute(delete(rejections).where(rejections.c.at <= cutoff))
        connection.execute(delete(backfills).where(backfills.c.at <= cutoff))
        connection.execute(delete(credentials).where(credentials.c.expires_at <= NOW))
        waiting = exists().where(deliveries.c.result_id == results.c.id, unindexed_state(deliveries) == "pending")
        connection.execute(delete(results).where(results.c.job_id.is_(None), ~waiting))


def delete_audit(store: Store, days: float, only_forwarded: bool) -> None:
    """A patient's ID is kept for as long as a line names them, and goes with the last."""
    due = select(audit.c.id).where(audit.c.at <= NOW - days * DAY).order_by(audit.c.at)
    due = due.where(Unindexed(audit.c.id) <= forwarding.LAST_SENT) if only_forwarded else due
    while True:
        with store.reading() as connection:
            if not (ids := connection.scalars(due.limit(BATCH)).all()):
                return
        with store.writing() as connection:
            owners = set(connection.scalars(delete(audit).where(audit.c.id.in_(ids)).returning(audit.c.patient)))
            remove_unused_patients(connection, owners)
            forwarding.rewind(connection)
        time.sleep(0.01)  # the write lock is not fair


def _is_patient(table: Table, patient_id: str, issuer: str | None) -> list[ColumnElement[bool]]:
    """Under any issuer, if none is given."""
    by_issuer = [table.c.issuer == issuer] if issuer is not None and "issuer" in table.c else []
    return [table.c.patient_id == patient_id, *by_issuer]


def _jobs_of(patient_id: str, issuer: str | None) -> Select[Any]:
    return select(analyses.c.id).select_from(RECORDS).where(*_is_patient(patients, patient_id, issuer)).correlate(None)


def has_jobs(store: Store, patient_id: str, issuer: str | None) -> bool:
    with store.reading() as connection:
        return connection.execute(_jobs_of(patient_id, issuer).limit(1)).first() is not None


def jobs_of(store: Store, patient_id: str, issuer: str | None) -> set[int]:
    with store.reading() as connection:
        return set(connection.scalars(_jobs_of(patient_id, issuer)))


def issuers(store: Store, patient_id: str) -> list[str]:
    with store.reading() as connection:
        return sorted(connection.scalars(select(patients.c.issuer).where(patients.c.patient_id == patient_id)))


def delete_jobs_of(store: Store, patient_id: str, issuer: str | None, spare_leased: bool = False) -> int:
    """Delivered or not. Gives their number."""
    theirs = analyses.c.id.in_(_jobs_of(patient_id, issuer))
    leased = exists().where(queue.c.job_id == analyses.c.id, queue.c.lease.is_not(None))
    return _delete(store, theirs & ~leased if spare_leased else theirs, records=True)


def delete_jobs(store: Store, job_ids: Collection[int]) -> int:
    return _delete(store, analyses.c.id.in_(job_ids), records=True)


def delete_patient(store: Store, patient_id: str, issuer: str | None) -> None:
    with store.writing() as connection:
        for table in (rejections, backfills, patients):
            connection.execute(delete(table).where(*_is_patient(table, patient_id, issuer)))
        text_search.forget_deleted(connection)


def _delete(store: Store, condition: ColumnElement[bool], records: bool) -> int:
    count = 0
    while True:
        with store.writing() as connection:
            rows = connection.execute(
                select(*analyses.c["id", "instance_id", "file"]).where(condition).limit(BATCH)
            ).all()
            ids = [row.id for row in rows]
            its_jobs, its_results = analyses.c.id.in_(ids), results.c.job_id.in_(ids)
            # Files first: on a full disk the commit needs the room, and a crash in between only repeats the work.
            store.spool.remove(row.file for row in rows)
            store.spool.remove(connection.scalars(select(results.c.file).where(its_results)))
            if records:
                connection.execute(delete(analyses).where(its_jobs))
                remove_empty(connection, [row.instance_id for row in rows])
            else:
                connection.execute(update(analyses).where(its_jobs).values(file=None, pixels_since=None))
                connection.execute(update(results).where(its_results).values(file=None))
                for job_id in ids:
                    note(connection, job_id, "pixels deleted")
        count += len(ids)
        if len(ids) < BATCH:
            return count
        time.sleep(0.01)  # the write lock is not fair


def orphans(store: Store) -> list[Path]:
    """Files that no row names: their commit never came, or has not come yet."""
    found, entries = [], store.spool.files()
    while batch := {entry.name: entry for entry in islice(entries, BATCH)}:
        with store.reading() as connection:
            found += [Path(batch[name]) for name in batch.keys() - named_files(connection, list(batch))]
    return found


def remove_orphans(store: Store, before: float) -> None:
    for path in orphans(store):
        with contextlib.suppress(FileNotFoundError):
            if path.stat().st_mtime < before:
                path.unlink()
