"""Each destination's queue."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Boolean, Connection, bindparam, exists, select, update

from dicom_node.domain.job import Job, StoredResult
from dicom_node.store import analyses
from dicom_node.store.database import NOW, Store, note
from dicom_node.store.destinations import record_contact
from dicom_node.store.dialects import CLAIM, Unindexed, unindexed_state
from dicom_node.store.outbox import add_result, reference
from dicom_node.store.schema import analyses as jobs
from dicom_node.store.schema import deliveries, results


@dataclass(frozen=True)
class Delivery:
    id: int
    lease: str
    destination: str
    result: StoredResult
    payload: dict[str, Any] | None
    job: Job | None
    """None for an alert."""
    attempts: int = 0
    """Before this one, as are the next two."""
    refusals: int = 0
    maybe_stored: bool = False


_other, _earlier, _version, _job = deliveries.alias(), results.alias(), jobs.alias(), jobs.alias()
# A retraction must not overtake what another node is still sending.
_ON_ITS_WAY = exists().where(
    _other.c.lease > "",
    unindexed_state(_other) == "cancelled",
    Unindexed(_other.c.destination) == bindparam("to"),
    _other.c.due_at > NOW,
)
# Messages about one image go in order.
_EARLIER_MESSAGE = exists().where(
    _job.c.id == results.c.job_id,
    _version.c.instance_id == _job.c.instance_id,
    _earlier.c.job_id == _version.c.id,
    _other.c.result_id == _earlier.c.id,
    Unindexed(_other.c.id) < deliveries.c.id,
    unindexed_state(_other) == "pending",
    Unindexed(_other.c.destination) == bindparam("to"),
)
_DUE = (
    select(results, deliveries.c.id.label("delivery"), *deliveries.c["attempts", "refusals", "maybe_stored"])
    .select_from(deliveries.join(results))
    .where(deliveries.c.state == "pending", deliveries.c.destination == bindparam("to"), deliveries.c.due_at <= NOW)
    .where(results.c.job_id.is_(None) | ~bindparam("shadow", type_=Boolean))
    .where(~_ON_ITS_WAY, results.c.payload.is_(None) | ~_EARLIER_MESSAGE)
    .order_by(deliveries.c.due_at, deliveries.c.id)  # so one that was put back lets the others go first
    .limit(1)
)
_NEXT = _DUE.with_for_update(skip_locked=True, of=deliveries)
_UPDATE = update(deliveries).where(deliveries.c.id == bindparam("delivery")).values(due_at=NOW + bindparam("seconds"))
_LET_GO = _UPDATE.where(deliveries.c.lease == bindparam("held")).values(lease=None)
_SETTLE = _LET_GO.where(unindexed_state(deliveries) == "pending")


def is_due(store: Store, destination: str, shadow: bool = False) -> bool:
    """In shadow mode only alerts ever are."""
    with store.reading() as connection:
        return connection.execute(_DUE, {"to": destination, "shadow": shadow}).first() is not None


def claim(store: Store, destination: str, seconds: float, shadow: bool = False) -> Delivery | None:
    with store.writing(durable=False, about=CLAIM) as connection:
        if not (row := connection.execute(_NEXT, {"to": destination, "shadow": shadow}).first()):
            return None
        lease = store.new_lease()
        leased = {"lease": lease, "attempts": row.attempts + 1, "maybe_stored": True}
        connection.execute(_UPDATE, {"delivery": row.delivery, "seconds": seconds} | leased)
        job = analyses.get(connection, row.job_id) if row.job_id else None
    result = StoredResult(row.kind, reference(row), row.file, row.checksum)
    return Delivery(
        row.delivery, lease, destination, result, row.payload, job, row.attempts, row.refusals, row.maybe_stored
    )


def _about(delivery: Delivery) -> str | None:
    return delivery.job.sop_instance_uid if delivery.job else None


def _settle(connection: Connection, delivery: Delivery, what: str | None, pause: float = 0, **columns: Any) -> bool:
    """Only gives the lease back if the delivery was cancelled while it was being sent."""
    keys = {"delivery": delivery.id, "held": delivery.lease, "seconds": pause}
    if not connection.execute(_SETTLE, keys | columns).rowcount:
        connection.execute(_LET_GO, keys)
        return False
    if what and delivery.job:
        note(connection, delivery.job.id, f"{delivery.result.kind} {what}")
    return True


def delivered(store: Store, delivery: Delivery, state: str = "delivered") -> None:
    # If a power cut loses this, the object is sent once more under the same UID.
    with store.writing(durable=False, about=_about(delivery)) as connection:
        _settle(connection, delivery, f"delivered to {delivery.destination}", state=state, error=None, asks=0)
        analyses.restart_retention(connection, delivery.job.id if delivery.job else None)
        record_contact(connection, delivery.destination)


def put_back(store: Store, delivery: Delivery) -> None:
    """Nothing of it was sent."""
    with store.writing(durable=False, about=_about(delivery)) as connection:
        _settle(connection, delivery, None, attempts=delivery.attempts, maybe_stored=delivery.maybe_stored)


def postpone(store: Store, delivery: Delivery, error: str, pause: float, was_refused: bool = False) -> None:
    what = None if delivery.attempts else f"will be tried again: {error}"
    refusal = {"refusals": delivery.refusals + 1, "maybe_stored": delivery.maybe_stored} if was_refused else {}
    with store.writing(about=_about(delivery)) as connection:
        _settle(connection, delivery, what, pause, error=error, **refusal)
        record_contact(connection, delivery.destination, None if was_refused else error)


def give_up(store: Store, delivery: Delivery, state: str, error: str, was_sent: bool = True) -> None:
    with store.writing(about=_about(delivery)) as connection:
        _settle(connection, delivery, f"{state}: {error}", state=state, error=error, maybe_stored=delivery.maybe_stored)
        if was_sent:
            record_contact(connection, delivery.destination)


def substitute(store: Store, delivery: Delivery, successor: StoredResult, why: str) -> None:
    """Queue the same report in another SOP class, in place of one that was refused."""
    with store.writing(about=_about(delivery)) as connection:
        columns: dict[str, Any] = {"state": "cancelled", "error": why, "maybe_stored": delivery.maybe_stored}
        if _settle(connection, delivery, why, **columns) and delivery.job:
            add_result(connection, delivery.job.id, successor, [delivery.destination])
            return
    store.spool.remove([successor.file])
