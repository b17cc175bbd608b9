"""An object is acknowledged only once it and its job are there to stay."""

import logging
from collections.abc import Callable
from typing import Any, cast

from pydicom import Dataset
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import create_file_meta, encode_file_meta
from pynetdicom.events import Event
from pynetdicom.presentation import PresentationContext

from dicom_node import metrics
from dicom_node.analyze.task import gets_results
from dicom_node.config.settings import Settings
from dicom_node.logs import describe
from dicom_node.network.transport import Wire
from dicom_node.receive.arrival import Arrival, Refused
from dicom_node.results.instance import dataset
from dicom_node.results.rejection import read_rejection
from dicom_node.screen.header import is_our_own
from dicom_node.screen.reading import read_header
from dicom_node.screen.reasons import Reason, Unscored
from dicom_node.store import backfills, jobs, withdrawal
from dicom_node.store.database import Store
from dicom_node.store.dialects import ANYTHING
from dicom_node.store.spool import Draft
from inference.radiograph import Unreadable

log = logging.getLogger(__name__)
SUCCESS = 0x0000
OUT_OF_RESOURCES = 0xA700  # the sender keeps the object, and tries again


class Intake:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        wake_workers: Callable[[], None] = lambda: None,
        wake_couriers: Callable[[], None] = lambda: None,
        backfill: str | None = None,
    ):
        """With the purpose of a `backfill`, all that it takes is that backfill's."""
        self._store, self._settings, self._backfill = store, settings, backfill
        self._wake_workers, self._wake_couriers = wake_workers, wake_couriers

    def begin(self, start: bytes = b"") -> Arrival:
        return Arrival(self._store, self._settings, start)

    def open(self, command: Dataset, context: PresentationContext) -> Arrival:
        meta = create_file_meta(
            sop_class_uid=command.AffectedSOPClassUID,
            sop_instance_uid=command.AffectedSOPInstanceUID,
            transfer_syntax=context.transfer_syntax[0],
        )
        return self.begin(bytes(128) + b"DICM" + encode_file_meta(meta))

    def take(self, event: Event) -> Dataset:
        """Answers a C-STORE."""
        arrival = cast(Arrival, cast(Wire, event.assoc.dul).received.popleft())
        uid = str(cast(C_STORE, event.request).AffectedSOPInstanceUID)
        return self.accept(arrival, uid, event.assoc.remote["ae_title"])

    def accept(self, arrival: Arrival, uid: str, sender: str) -> Dataset:
        try:
            with metrics.stage_seconds.labels("store").time():
                self._admit(arrival.whole(), uid, sender)
        except Exception as error:
            return self.refuse(sender, error)
        finally:
            arrival.discard()
        return dataset(Status=SUCCESS)

    def refuse(self, sender: str, error: Exception) -> Dataset:
        cause, why = (error.cause, str(error)) if isinstance(error, Refused) else ("storage", describe(error))
        metrics.refusals.labels(cause).inc()
        log.error("refused an object from %r with status A700: %s", sender, why)
        comment = why if isinstance(error, Refused) else "the node could not store it"
        return dataset(Status=OUT_OF_RESOURCES, ErrorComment=comment)

    def _admit(self, draft: Draft, uid: str, sender: str) -> None:
        store = self._store
        identity = skipped = rejection = None
        try:
            header, identity, screening = read_header(draft.path)
            if is_our_own(header):
                metrics.objects.labels("dropped", "our_own").inc()
                return None
            uid = identity.sop_instance_uid or uid
            rejection = read_rejection(header)
            skipped = Unscored(Reason.REJECTION_NOTE) if rejection else screening.excluded
        except Unreadable:
            pass  # a worker looks again, and records the cause

        keep = not skipped or (not rejection and jobs.changes_the_verdict(store, uid, skipped))
        file = draft.publish() if keep else None
        # The analysis runs while the disk catches up, unless it may be another process that has to clear up.
        synced = store.is_shared or bool(self._backfill)
        try:
            if keep and synced:
                draft.sync()
            with store.writing(durable=synced or not keep, about=ANYTHING if rejection else uid) as connection:
                purpose = self._backfill or (identity and backfills.awaiting(connection, identity.study_uid))
                columns = self._marks(purpose or None) | {"synced": synced}
                job_id, skipped = jobs.admit(
                    connection, uid, sender, identity, file or cast(Unscored, skipped), **columns
                )
                if rejection and identity:
                    withdrawal.reject(store, connection, rejection[1], rejection[0], identity)
                if not skipped:
                    store.dialect.announce(connection)
        except Exception as error:
            if not getattr(error, "connection_invalidated", False):  # else the commit may have happened
                store.spool.remove([file])
            raise
        if skipped:
            store.spool.remove([file])
            self._wake_couriers()
            metrics.objects.labels(skipped.reason.status, skipped.reason.code).inc()
            return log.info("job %d: from %r, skipped: %s", job_id, sender, skipped)
        log.info("job %d: received from %r", job_id, sender)
        self._wake_workers()
        return None if synced else self._confirm(draft, job_id)

    def _marks(self, backfill: str | None) -> dict[str, Any]:
        held = jobs.BACKFILL if not gets_results(backfill) else jobs.SHADOW if self._settings.shadow else None
        return {"backfill": backfill, "held": held}

    def _confirm(self, draft: Draft, job_id: int) -> None:
        try:
            draft.sync()
            jobs.confirm(self._store, job_id)
        except Exception:
            jobs.drop_unconfirmed(self._store, job_id)
            raise
