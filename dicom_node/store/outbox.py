"""Result objects and messages, and their entries in the destinations' queues."""

import time
import uuid
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, Row, Select, insert, select, update

from dicom_node.domain.job import ResultRecord, StoredResult
from dicom_node.domain.uids import Reference
from dicom_node.store.database import NOW
from dicom_node.store.dialects import unindexed_state
from dicom_node.store.schema import UNFINISHED, analyses, deliveries, results

_INSERT_RESULT = insert(results)
_INSERT_DELIVERY = insert(deliveries).values(queued_at=NOW, due_at=NOW)
_WITH_DELIVERIES = (
    select(results, *deliveries.c["destination", "maybe_stored", "state"]).outerjoin(deliveries).order_by(results.c.id)
)


def reference(result: Row[Any]) -> Reference:
    return Reference(result.study_uid, result.series_uid, result.sop_class_uid, result.sop_instance_uid)


def add_result(connection: Connection, job_id: int, result: StoredResult, destinations: Iterable[str]) -> int:
    columns = {"job_id": job_id, "kind": result.kind, "file": result.file, "checksum": result.checksum}
    return _queue(connection, columns | asdict(result.reference), destinations)


def add_message(
    connection: Connection, job_id: int | None, kind: str, news: dict[str, Any], destinations: Iterable[str]
) -> None:
    """It keeps one id however often it is sent."""
    columns = {"job_id": job_id, "kind": kind, "payload": news | {"at": time.time()}}
    _queue(connection, columns | asdict(Reference("", "", "", uuid.uuid4().hex)), destinations)


def _queue(connection: Connection, columns: dict[str, Any], destinations: Iterable[str]) -> int:
    result_id: int = connection.execute(_INSERT_RESULT, columns).inserted_primary_key[0]  # type: ignore[index]
    for destination in destinations:
        connection.execute(_INSERT_DELIVERY, {"result_id": result_id, "destination": destination})
    return result_id


def of_jobs(connection: Connection, job_ids: Collection[int]) -> list[ResultRecord]:
    return _records(connection, results.c.job_id.in_(job_ids)) if job_ids else []


def named_by(connection: Connection, note_id: int) -> list[ResultRecord]:
    return _records(connection, results.c.rejected_by == note_id)


def _records(connection: Connection, condition: Any) -> list[ResultRecord]:
    records = []
    for _, group in groupby(connection.execute(_WITH_DELIVERIES.where(condition)).all(), lambda row: row.id):
        row, *_ = rows = list(group)
        destinations = frozenset(one.destination for one in rows if one.destination)
        holders = frozenset(one.destination for one in rows if one.maybe_stored)
        own = (row.id, row.job_id, row.kind, reference(row), row.payload, row.standing, row.rejected_by)
        records.append(ResultRecord(*own, destinations, holders, any(one.state in UNFINISHED for one in rows)))
    return records


def retire(connection: Connection, result_id: int, standing: str) -> frozenset[str]:
    """Stop a result's deliveries. Gives the destinations that may have it, which can be more than a moment ago."""
    connection.execute(update(results).where(results.c.id == result_id).values(standing=standing))
    its = deliveries.c.result_id == result_id
    # One that is on its way keeps its lease, which holds back whatever would overtake it.
    unfinished = update(deliveries).where(its, unindexed_state(deliveries).in_(UNFINISHED))
    connection.execute(unfinished.values(state="cancelled"))
    return frozenset(connection.scalars(select(deliveries.c.destination).where(its, deliveries.c.maybe_stored)))


def mark_rejected(connection: Connection, result_ids: Collection[int], note_id: int) -> None:
    connection.execute(update(results).where(results.c.id.in_(result_ids)).values(rejected_by=note_id))


def queue_again(connection: Connection, job_id: int, only_refused: bool) -> int:
    """The job's current results that are still stored. Gives the number of deliveries."""
    stored = results.c.file.is_not(None) | (results.c.payload.is_not(None) & only_refused)
    current = select(results.c.id).where(results.c.job_id == job_id, results.c.standing == "current", stored)
    return _queue_again(connection, current, ("refused",) if only_refused else (*UNFINISHED, "delivered"))


def queue_undelivered(connection: Connection, job_id: int) -> int:
    """Rejection notes and messages too. Gives the number of deliveries."""
    current = select(results.c.id).where(results.c.job_id == job_id, results.c.standing == "current")
    return _queue_again(connection, current, UNFINISHED)


def _queue_again(connection: Connection, current: Select[Any], states: Sequence[str]) -> int:
    again = update(deliveries).where(deliveries.c.result_id.in_(current), unindexed_state(deliveries).in_(states))
    return connection.execute(
        again.values(state="pending", attempts=0, refusals=0, queued_at=NOW, due_at=NOW, lease=None)
    ).rowcount


def readdress(connection: Connection, old: str, new: str) -> int:
    """Hand one destination's undelivered results to another."""
    waiting = (deliveries.c.destination == old, deliveries.c.state.in_(UNFINISHED))
    moved = update(deliveries).where(*waiting).values(destination=new, state="pending", due_at=NOW, lease=None)
    return connection.execute(moved).rowcount


def named_files(connection: Connection, files: Sequence[str]) -> set[str]:
    """Those that a job or a result owns."""
    tables = (analyses, results)
    return {
        name for table in tables for name in connection.scalars(select(table.c.file).where(table.c.file.in_(files)))
    }
