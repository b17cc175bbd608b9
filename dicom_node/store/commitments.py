"""Storage commitment: a result that a PACS has stored is kept until the PACS also commits to keeping it."""

import logging
from collections.abc import Mapping

from sqlalchemy import bindparam, select, update

from dicom_node.domain.uids import Reference
from dicom_node.store.analyses import restart_retention
from dicom_node.store.database import NOW, Store, note
from dicom_node.store.dialects import unindexed_state
from dicom_node.store.outbox import reference
from dicom_node.store.schema import deliveries, results

log = logging.getLogger(__name__)
BATCH, SENDINGS = 100, 3
LONGEST_WAIT = 7 * 86400

_AWAITED = select(results, deliveries.c.id.label("delivery"), *deliveries.c["destination", "attempts", "asks"]).join(
    deliveries
)
_DUE = _AWAITED.where(
    deliveries.c.state == "uncommitted", deliveries.c.destination == bindparam("to"), deliveries.c.due_at <= NOW
).limit(BATCH)


def is_due(store: Store, destination: str) -> bool:
    with store.reading() as connection:
        return connection.execute(_DUE, {"to": destination}).first() is not None


def claim(store: Store, destination: str, transaction_uid: str, patience: float) -> list[Reference]:
    """What to ask about. Unanswered, it is due again after twice as long each time, since some archives take a day."""
    with store.writing() as connection:
        rows = connection.execute(_DUE, {"to": destination}).all()
        for row in rows:
            wait = min(patience * 2 ** min(row.asks, 30), LONGEST_WAIT)
            asked = {"transaction_uid": transaction_uid, "asks": row.asks + 1, "due_at": NOW + wait}
            connection.execute(update(deliveries).where(deliveries.c.id == row.delivery).values(asked))
    return [reference(row) for row in rows]


def record(store: Store, transaction_uid: str, failures: Mapping[str, int | None]) -> None:
    """The PACS's answer: by instance, its reason for failing, or None if it is committed."""
    with store.writing() as connection:
        for uid, failure in failures.items():
            asked = (unindexed_state(deliveries) == "uncommitted", deliveries.c.transaction_uid == transaction_uid)
            for row in connection.execute(_AWAITED.where(results.c.sop_instance_uid == uid, *asked)).all():
                state, error = "delivered", None
                if failure is not None:
                    state = "pending" if row.attempts < SENDINGS else "refused"
                    error = f"{row.destination} did not commit to keeping it (reason {failure:04X})."
                    log.warning("job %d: %s: %s", row.job_id, row.kind, error)
                its = update(deliveries).where(deliveries.c.id == row.delivery)
                connection.execute(its.values(state=state, error=error, due_at=NOW))
                note(connection, row.job_id, f"{row.kind}: {error or f'committed by {row.destination}'}")
                restart_retention(connection, row.job_id)


def waive(store: Store, destination: str) -> None:
    """Commitment is switched off for this destination."""
    awaited = (deliveries.c.state == "uncommitted", deliveries.c.destination == destination)
    with store.writing() as connection:
        connection.execute(update(deliveries).where(*awaited).values(state="delivered"))
