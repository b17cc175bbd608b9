"""Each destination's queue."""

import secrets
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Boolean, Connection, Row, bindparam, delete, insert, select, update

from dicom_node.analyze.task import StoredResult
from dicom_node.results.identity import Identity
from dicom_node.store.database import NOW, Store, note
from dicom_node.store.jobs import add_result, reference
from dicom_node.store.schema import deliveries, jobs, outages, results


@dataclass(frozen=True)
class Delivery:
    id: int
    lease: str
    job_id: int | None
    destination: str
    attempts: int
    """Before this one."""
    maybe_stored: bool
    result: StoredResult
    payload: dict[str, Any] | None
    identity: Identity | None


_DUE = (
    select(
        results, jobs.c.identity, deliveries.c.id.label("delivery"), deliveries.c.attempts, deliveries.c.maybe_stored
    )
    .select_from(deliveries.join(results).outerjoin(jobs))
    .where(deliveries.c.state == "pending", deliveries.c.destination == bindparam("to"), deliveries.c.due_at <= NOW)
    .where(results.c.job_id.is_(None) | ~bindparam("shadow", type_=Boolean))
    .order_by(deliveries.c.id)
    .limit(1)
)
_UPDATE = update(deliveries).where(deliveries.c.id == bindparam("delivery")).values(due_at=NOW + bindparam("seconds"))
_SETTLE = _UPDATE.where(deliveries.c.lease == bindparam("held")).values(lease=None)
_RESTART_RETENTION = update(jobs).where(jobs.c.id == bindparam("job")).values(pixels_since=NOW)


def is_due(store: Store, destination: str, shadow: bool = False) -> bool:
    """In shadow mode only alerts ever are."""
    with store.reading() as connection:
        return connection.execute(_DUE, {"to": destination, "shadow": shadow}).first() is not None


def claim(store: Store, destination: str, seconds: float, shadow: bool) -> Delivery | None:
    with store.writing(durable=False) as connection:
        row: Row[Any] | None = connection.execute(_DUE, {"to": destination, "shadow": shadow}).first()
        if not row:
            return None
        lease = secrets.token_hex(8)
        leased = {"lease": lease, "attempts": row.attempts + 1, "maybe_stored": True}
        connection.execute(_UPDATE, {"delivery": row.delivery, "seconds": seconds} | leased)
    result = StoredResult(row.kind, reference(row), row.file)
    return Delivery(
        row.delivery,
        lease,
        row.job_id,
        destination,
        row.attempts,
        row.maybe_stored,
        result,
        row.payload,
        row.identity and Identity(**row.identity),
    )


def _settle(connection: Connection, delivery: Delivery, what: str | None, pause: float = 0, **columns: Any) -> bool:
    """Does nothing if the delivery was cancelled while it was being sent."""
    keys = {"delivery": delivery.id, "held": delivery.lease, "seconds": pause}
    if not connection.execute(_SETTLE, keys | columns).rowcount:
        return False
    if what and delivery.job_id:
        note(connection, delivery.job_id, f"{delivery.result.kind} {what}")
    return True


def delivered(store: Store, delivery: Delivery) -> None:
    # Should a power cut lose this, the object is sent once more under the same UID.
    with store.writing(durable=False) as connection:
        _settle(connection, delivery, f"delivered to {delivery.destination}", state="delivered", error=None)
        connection.execute(_RESTART_RETENTION, {"job": delivery.job_id})


def postpone(store: Store, delivery: Delivery, error: str, pause: float) -> None:
    with store.writing() as connection:
        _settle(
            connection, delivery, None if delivery.attempts else f"will be tried again: {error}", pause, error=error
        )


def give_up(store: Store, delivery: Delivery, state: str, error: str) -> None:
    with store.writing() as connection:
        _settle(connection, delivery, f"{state}: {error}", state=state, error=error, maybe_stored=delivery.maybe_stored)


def substitute(store: Store, delivery: Delivery, successor: StoredResult, why: str) -> None:
    """Queue the same report in another SOP class, in place of one that was refused."""
    with store.writing() as connection:
        columns: dict[str, Any] = {"state": "cancelled", "error": why, "maybe_stored": delivery.maybe_stored}
        if _settle(connection, delivery, why, **columns) and delivery.job_id:
            add_result(connection, delivery.job_id, successor, [delivery.destination])
            return
    store.spool.remove([successor.file])


def record_outage(store: Store, destination: str, error: str | None) -> None:
    """Why a destination cannot be reached, or None once it can."""
    its = outages.c.destination == destination
    with store.writing() as connection:
        if error is None:
            connection.execute(delete(outages).where(its))
        elif not connection.execute(update(outages).where(its).values(error=error)).rowcount:
            connection.execute(insert(outages).values(destination=destination, since=NOW, error=error))
