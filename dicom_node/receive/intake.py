"""An object is written to disk as it arrives, and acknowledged only once it and its job are there to stay."""

import logging
from collections.abc import Callable
from typing import cast

from pydicom import Dataset
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import create_file_meta, encode_file_meta
from pynetdicom.events import Event
from pynetdicom.presentation import PresentationContext

from dicom_node import metrics
from dicom_node.config.settings import MIB, Settings
from dicom_node.logs import describe
from dicom_node.network.transport import Wire
from dicom_node.results.rejection import read_rejection
from dicom_node.screen.header import is_our_own
from dicom_node.screen.reading import read_header
from dicom_node.screen.reasons import Reason, Unscored
from dicom_node.store import jobs, withdrawal
from dicom_node.store.database import Store
from dicom_node.store.disk import Room, room
from dicom_node.store.spool import Draft
from inference.radiograph import Unreadable

log = logging.getLogger(__name__)
SUCCESS = 0x0000
OUT_OF_RESOURCES = 0xA700  # the sender keeps the object, and tries again


class Refused(Exception):
    def __init__(self, cause: str, comment: str) -> None:
        super().__init__(comment)
        self.cause = cause


class Arrival:
    """One object on its way in. After a failure the rest of it is dropped, and the failure is the answer."""

    def __init__(self, store: Store, settings: Settings, start: bytes) -> None:
        self._limit, self._size = settings.limits.object_mb, 0
        self._draft: Draft | None = None
        self._failure: Exception | None = None
        try:
            if room(store.spool, settings.limits) is Room.NONE:
                raise Refused("disk", "the node's disk is nearly full")
            self._draft = store.spool.begin()
            self._draft.file.write(start)
        except (Refused, OSError) as failure:
            self._fail(failure)

    def write(self, data: memoryview) -> None:
        self._size += len(data)
        if self._size > 2 * self._limit * MIB + 16 * MIB:
            raise ConnectionAbortedError  # no answer can be given before the end, and there may be none
        try:
            if self._size > self._limit * MIB:
                raise Refused("size", f"larger than limits.object_mb ({self._limit})")
            if self._draft:
                self._draft.file.write(data)
        except (Refused, OSError) as failure:
            self._fail(failure)

    def whole(self) -> Draft:
        if self._failure:
            raise self._failure
        assert self._draft
        self._draft.file.flush()
        return self._draft

    def discard(self) -> None:
        if self._draft:
            self._draft.discard()
            self._draft = None

    def _fail(self, failure: Exception) -> None:
        self._failure = self._failure or failure
        self.discard()


class Intake:
    def __init__(
        self, store: Store, settings: Settings, wake_workers: Callable[[], None], wake_couriers: Callable[[], None]
    ):
        self._store, self._settings = store, settings
        self._wake_workers, self._wake_couriers = wake_workers, wake_couriers

    def open(self, command: Dataset, context: PresentationContext) -> Arrival:
        meta = create_file_meta(
            sop_class_uid=command.AffectedSOPClassUID,
            sop_instance_uid=command.AffectedSOPInstanceUID,
            transfer_syntax=context.transfer_syntax[0],
        )
        return Arrival(self._store, self._settings, bytes(128) + b"DICM" + encode_file_meta(meta))

    def take(self, event: Event) -> Dataset:
        arrival = cast(Arrival, cast(Wire, event.assoc.dul).received.popleft())
        sender = event.assoc.requestor.ae_title
        answer = Dataset()
        answer.Status = SUCCESS
        try:
            with metrics.stage_seconds.labels("store").time():
                self._admit(arrival.whole(), str(cast(C_STORE, event.request).AffectedSOPInstanceUID), sender)
        except Exception as error:
            cause, why = (error.cause, str(error)) if isinstance(error, Refused) else ("storage", describe(error))
            metrics.refusals.labels(cause).inc()
            log.error("refused an object from %r with status A700: %s", sender, why)
            answer.Status = OUT_OF_RESOURCES
            answer.ErrorComment = why if isinstance(error, Refused) else "the node could not store it"
        finally:
            arrival.discard()
        return answer

    def _admit(self, draft: Draft, uid: str, sender: str) -> None:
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

        keep = not skipped or (not rejection and jobs.changes_the_verdict(self._store, uid, skipped))
        file = draft.publish() if keep else None
        try:
            with self._store.writing(durable=not keep) as connection:
                job_id, skipped = jobs.admit(
                    connection, uid, sender, identity, file or cast(Unscored, skipped), self._settings.shadow
                )
                if rejection and identity:
                    withdrawal.reject(self._store, connection, rejection[1], rejection[0], identity)
        except Exception:
            self._store.spool.remove([file])
            raise
        if skipped:
            self._store.spool.remove([file])
            self._wake_couriers()
            metrics.objects.labels(skipped.reason.status, skipped.reason.code).inc()
            return log.info("job %d: from %r, skipped: %s", job_id, sender, skipped)
        log.info("job %d: received from %r", job_id, sender)
        self._wake_workers()  # the analysis runs while the disk catches up
        try:
            draft.sync()
            return jobs.confirm(self._store, job_id)
        except Exception:
            jobs.drop_unconfirmed(self._store, job_id)
            raise
