"""Delivery of DICOM objects, by C-STORE or STOW-RS."""

import logging
import time
from functools import partial

from pydicom import dcmread
from pydicom.uid import UID

from dicom_node.config.settings import Settings
from dicom_node.deliver import commitment
from dicom_node.deliver.sending import Client, open_client, send
from dicom_node.deliver.store_scu import StoreScu, is_permanent, is_stored, may_pass, refusal
from dicom_node.deliver.worker import DeliveryWorker, named
from dicom_node.domain.job import REJECTION
from dicom_node.domain.uids import new_uid
from dicom_node.results.kinds import KINDS, change_class
from dicom_node.store import commitments, deliveries
from dicom_node.store.database import Store
from dicom_node.store.deliveries import Delivery
from dicom_node.workflow.repair import is_intact, make_again
from dicom_node.workflow.saving import save_result

log = logging.getLogger(__name__)
# An association is kept for the next study, but not for long: some archives show nothing until it is released.
IDLE_SECONDS, OPEN_SECONDS = 2, 20
PAUSES_AFTER_REFUSAL = (5, 20, 60)


class DicomWorker(DeliveryWorker):
    def __init__(self, store: Store, settings: Settings, name: str) -> None:
        super().__init__(store, settings, name)
        self._destination = settings.recipients[name]
        self._client: Client | None = None
        self._commits = self._destination.commitment
        if not self._commits:
            commitments.waive(store, name)

    def step(self) -> bool:
        client, now = self._client, time.monotonic()
        if client and (not client.is_open or now - client.used > IDLE_SECONDS or now - client.opened > OPEN_SECONDS):
            self.finish()
        return super().step() or (self._commits and not self._settings.shadow and self._ask_to_commit())

    def _ask_to_commit(self) -> bool:
        """Once the queue is empty, so that one request covers a burst."""
        if not commitments.is_due(self._store, self._queue):
            return False
        if self._reach() and isinstance(self._client, StoreScu):
            transaction = new_uid()
            references = commitments.claim(self._store, self._queue, transaction, self._settings.limits.retry_seconds)
            if references and not self._client.ask_to_commit(commitment.request(transaction, references)):
                log.error("%s took no request for storage commitment. Enable it there, or switch it off.", self._queue)
        return True

    def connect(self) -> None:
        take_report = partial(commitment.take_report, self._store)
        self._client = self._client or open_client(self._settings, self._destination, take_report)

    def finish(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()

    def deliver(self, delivery: Delivery) -> None:
        assert self._client and delivery.job
        client, result, address = self._client, delivery.result, self._destination.address
        if result.kind == REJECTION and not self._destination.rejection_notes:
            why = "rejection_notes is off for this destination. Delete the withdrawn results there by hand."
            return deliveries.give_up(self._store, delivery, "cancelled", why, was_sent=False)
        if not is_intact(self._store.spool, result):
            return self._damaged(delivery)
        if not (syntax := client.syntax(result.reference.sop_class_uid)):
            return self._refused(delivery, client, "")
        path, headline = self._store.spool.path(result.file), delivery.job.conclusion.headline
        status = send(client, self._destination, path, result.kind, headline, syntax)
        if status is None:
            self.finish()
            return self._postpone(delivery, f"{address} broke off, or did not answer within limits.answer_seconds.")
        if is_stored(status):
            self._store.spool.uncache(result.file)
            return self._delivered(
                delivery, "uncommitted" if self._commits and result.kind != REJECTION else "delivered"
            )
        error = f"{address} answered with status {status:04X}."
        if not is_permanent(status):
            return self._postpone(delivery, error)
        if may_pass(status) and delivery.refusals < len(PAUSES_AFTER_REFUSAL):
            pause = min(PAUSES_AFTER_REFUSAL[delivery.refusals], self._settings.limits.retry_seconds)
            log.warning("%s not delivered: %s Next try in %g s.", named(delivery), error, pause)
            return deliveries.postpone(self._store, delivery, error, pause, was_refused=True)
        return self._refused(delivery, client, f" with status {status:04X}")

    def _damaged(self, delivery: Delivery) -> None:
        assert delivery.job
        why = f"Its file in the spool is missing or damaged. Check the disk; then `jobs retry {delivery.job.id}`."
        deliveries.give_up(self._store, delivery, "refused", why, was_sent=False)
        if delivery.result.kind != REJECTION and make_again(self._store, delivery.job.id):
            why = "Its file in the spool is missing or damaged, so the image is analyzed again."
        log.error("%s not delivered: %s", named(delivery), why)

    def _refused(self, delivery: Delivery, client: Client, how: str) -> None:
        assert delivery.job
        result, spool = delivery.result, self._store.spool
        classes = KINDS[result.kind].sop_classes
        # A class refused by its status is not tried again; one refused at negotiation may have any other.
        later = classes[classes.index(UID(result.reference.sop_class_uid)) + 1 :] if how else classes
        if other := next(filter(client.syntax, later), None):
            change_class(changed := dcmread(spool.path(result.file)), other, delivery.job.sop_instance_uid)
            why = f"refused{how}; goes as {other.name} instead"
            return deliveries.substitute(self._store, delivery, save_result(spool, result.kind, changed), why)
        remedy = refusal(self._destination, self._settings.ae_title, result.kind, how)
        # Waiting does not help a refused note, and it must not keep its job for ever.
        deliveries.give_up(self._store, delivery, "cancelled" if result.kind == REJECTION else "refused", remedy)
        return log.error("job %d: %s", delivery.job.id, remedy)
