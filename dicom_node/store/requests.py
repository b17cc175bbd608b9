"""What an administrator can ask to have done again."""

from typing import Any

from sqlalchemy import Connection, Row, select, update

from dicom_node import UserError
from dicom_node.analyze.task import gets_results
from dicom_node.screen.reasons import Reason, Status
from dicom_node.store.database import NOW, note
from dicom_node.store.schema import OWED, deliveries, jobs, results


def retry(connection: Connection, job: Row[Any]) -> str:
    """Analyze the image anew. The results are new objects, which name the ones that they replace."""
    if job.status == Status.QUEUED:
        raise UserError(f"Job {job.id} is queued already.")
    if job.reason_code == Reason.WITHDRAWN.code:
        raise UserError(f"Job {job.id} was withdrawn. Send the image again once it is filed under the right patient.")
    if job.replaced_by:
        raise UserError(f"Job {job.id} was replaced by job {job.replaced_by}. Retry that one.")
    if not job.file:
        raise UserError(f"Job {job.id} has no image in the spool ({job.reason or 'past its retention'}).")
    cleared = dict.fromkeys(("reason", "reason_code", "findings", "result", "notes", "last_crash"))
    if gets_results(job.backfill):  # a retry of all that failed must not send what a backfill was not to
        cleared["held"] = None
    connection.execute(
        update(jobs).where(jobs.c.id == job.id).values(status=Status.QUEUED, crashes=0, due_at=NOW, **cleared)
    )
    note(connection, job.id, "queued again on request")
    return "queued."


def resend(connection: Connection, job: Row[Any], only_refused: bool = False) -> str:
    """Queue the stored results again, under the same UIDs."""
    current = select(results.c.id).where(results.c.job_id == job.id, results.c.standing == "current")
    states = ("refused",) if only_refused else (*OWED, "delivered")
    again = (
        update(deliveries)
        .where(
            deliveries.c.result_id.in_(
                current.where(results.c.file.is_not(None) | (results.c.payload.is_not(None) & only_refused))
            )
        )
        .where((deliveries.c.state + "").in_(states))
    )
    if count := connection.execute(again.values(state="pending", attempts=0, due_at=NOW, lease=None)).rowcount:
        note(connection, job.id, "results queued again on request")
        return f"{count} deliveries queued."
    if job.held and not gets_results(job.backfill):
        raise UserError(f"Job {job.id} came from a backfill that made no results. `backfill --send` makes them.")
    if job.held:
        raise UserError(
            f"Job {job.id}'s results were held ({job.held}). `dicom-node jobs retry {job.id}` makes new ones."
        )
    if connection.execute(current).first():
        raise UserError(f"Job {job.id}'s results are past their retention, or no destination takes them.")
    raise UserError(f"Job {job.id} has no results to send ({job.reason or job.status}).")


def readdress(connection: Connection, old: str, new: str) -> int:
    """Hand one destination's undelivered results to another."""
    waiting = (deliveries.c.destination == old, deliveries.c.state.in_(OWED))
    moved = update(deliveries).where(*waiting).values(destination=new, state="pending", due_at=NOW, lease=None)
    return connection.execute(moved).rowcount
