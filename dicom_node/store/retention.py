"""Delete what is past its time. What awaits analysis or delivery, or has a label, is deleted only on request."""

import contextlib
import os
import time
from itertools import islice

from sqlalchemy import ColumnElement, and_, delete, exists, or_, select, update

from dicom_node.config.settings import Retention
from dicom_node.screen.reasons import Status
from dicom_node.store import upgrading
from dicom_node.store.database import NOW, Store, note
from dicom_node.store.outbox import named_files
from dicom_node.store.schema import OWED, audit, backfills, credentials, deliveries, jobs, readings, rejections, results

DAY = 86400
BATCH = 200  # rows in a transaction, so that receiving never waits long

_SETTLED = and_(
    jobs.c.status != Status.QUEUED,
    ~exists().where(readings.c.job_id == jobs.c.id),
    ~exists().where(
        results.c.job_id == jobs.c.id,
        deliveries.c.result_id == results.c.id,
        (deliveries.c.state + "").in_(OWED),  # the sum keeps SQLite on the result's index
    ),
)


def sweep(store: Store, retention: Retention) -> None:
    kept_longer = or_(jobs.c.status == Status.FAILED, jobs.c.held.is_not(None))
    for which, days in [(~kept_longer, retention.delivered_days), (kept_longer, retention.undelivered_days)]:
        _delete(store, and_(jobs.c.pixels_since <= NOW - days * DAY, which, _SETTLED), records=False)
    cutoff = NOW - retention.record_days * DAY
    _delete(store, and_(jobs.c.received_at <= cutoff, _SETTLED), records=True)
    with store.writing() as connection:
        connection.execute(delete(rejections).where(rejections.c.at <= cutoff))
        connection.execute(delete(backfills).where(backfills.c.at <= cutoff))
        connection.execute(delete(audit).where(audit.c.at <= cutoff))
        connection.execute(delete(credentials).where(credentials.c.expires_at <= NOW))
        waiting = exists().where(deliveries.c.result_id == results.c.id, deliveries.c.state + "" == "pending")
        connection.execute(delete(results).where(results.c.job_id.is_(None), ~waiting))
    upgrading.remove_backups(store.folder)


def purge(store: Store, patient_id: str) -> int:
    """Delete all that is held of one patient, delivered or not, and say how many jobs that was."""
    count = _delete(store, jobs.c.patient_id == patient_id, records=True)
    with store.writing() as connection:
        for table in (rejections, backfills):
            connection.execute(delete(table).where(table.c.patient_id == patient_id))
    if count:
        upgrading.remove_backups(store.folder, older_than_days=0)
    store.dialect.scrub()
    return count


def _delete(store: Store, condition: ColumnElement[bool], records: bool) -> int:
    count = 0
    while True:
        with store.writing() as connection:
            ids = connection.scalars(select(jobs.c.id).where(condition).limit(BATCH)).all()
            its_jobs, its_results = jobs.c.id.in_(ids), results.c.job_id.in_(ids)
            # Files first: on a full disk the commit needs the room, and a crash in between only repeats the work.
            store.spool.remove(connection.scalars(select(jobs.c.file).where(its_jobs)))
            store.spool.remove(connection.scalars(select(results.c.file).where(its_results)))
            if records:
                connection.execute(delete(jobs).where(its_jobs))
            else:
                connection.execute(update(jobs).where(its_jobs).values(file=None, pixels_since=None))
                connection.execute(update(results).where(its_results).values(file=None))
                for job_id in ids:
                    note(connection, job_id, "pixels deleted")
        count += len(ids)
        if len(ids) < BATCH:
            return count
        time.sleep(0.01)  # the write lock is not fair


def remove_orphans(store: Store, before: float) -> None:
    """Files written before that time whose commit never came."""
    entries = store.spool.files()
    while batch := {entry.name: entry for entry in islice(entries, BATCH)}:
        with store.reading() as connection:
            orphans = batch.keys() - named_files(connection, list(batch))
        for name in orphans:
            with contextlib.suppress(FileNotFoundError):
                if batch[name].stat().st_mtime < before:
                    os.unlink(batch[name])  # noqa: PTH108
