"""Works through one destination's queue, for as long as it takes. Subclasses know the protocols."""

import logging

from sqlalchemy.exc import OperationalError

from dicom_node import metrics
from dicom_node.config.settings import Settings
from dicom_node.logs import describe
from dicom_node.network.connecting import Unreachable
from dicom_node.service import Service
from dicom_node.store import deliveries
from dicom_node.store.database import Store
from dicom_node.store.deliveries import Delivery

log = logging.getLogger(__name__)


def back_off(failures: int, cap: float) -> float:
    return min(cap, 0.5 * 2 ** min(failures, 30))


class Courier(Service):
    rest = 0.5

    def __init__(self, store: Store, settings: Settings, name: str) -> None:
        super().__init__(f"delivery to {name}")
        self._store, self._settings, self._queue = store, settings, name
        self._failures, self._complaint = 0, ""

    def connect(self) -> None:
        raise NotImplementedError

    def deliver(self, delivery: Delivery) -> None:
        """Send it, and record what came of that."""
        raise NotImplementedError

    def step(self) -> bool:
        settings = self._settings
        if not deliveries.is_due(self._store, self._queue, settings.shadow):
            return False
        if not self._reach():
            return True
        if delivery := deliveries.claim(self._store, self._queue, settings.limits.idle_seconds, settings.shadow):
            try:
                with metrics.stage_seconds.labels("deliver").time():
                    self.deliver(delivery)
            except Exception as error:
                self._postpone(delivery, describe(error))
        return delivery is not None

    def _reach(self) -> bool:
        """Connect, or else record why not and wait a while."""
        try:
            self.connect()
        except Unreachable as error:
            if self._complaint != str(error):
                self._complaint = str(error)
                log.warning("%s What it is owed is kept, and tried again.", error)
            deliveries.record_outage(self._store, self._queue, str(error))
            self.stopping.wait(back_off(self._failures, self._settings.limits.retry_seconds))
            self._failures += 1
            return False
        self._failures, self._complaint = 0, ""
        return True

    def _delivered(self, delivery: Delivery, state: str = "delivered") -> None:
        while True:  # waits out a database that is restarting, or what was just sent would be sent again
            try:
                deliveries.delivered(self._store, delivery, state)
                break
            except OperationalError:
                if self.stopping.wait(0.25):
                    raise
        log.info("%s delivered to %s", _named(delivery), self._queue)

    def _postpone(self, delivery: Delivery, error: str) -> None:
        pause = back_off(delivery.attempts, self._settings.limits.retry_seconds)
        deliveries.postpone(self._store, delivery, error, pause)
        log.warning("%s not delivered: %s Next try in %g s.", _named(delivery), error, pause)
        # A busy destination is not offered its whole backlog at once. One bad object holds the rest up no longer.
        self.stopping.wait(min(pause, 1))


def _named(delivery: Delivery) -> str:
    return f"job {delivery.job_id}: {delivery.result.kind}" if delivery.job_id else delivery.result.kind
