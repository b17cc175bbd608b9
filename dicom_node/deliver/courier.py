"""Works through one destination's queue, for as long as it takes. Subclasses know the protocols."""

import logging

from dicom_node import UserError, metrics
from dicom_node.config.settings import Settings
from dicom_node.logs import describe
from dicom_node.service import Service
from dicom_node.store import deliveries
from dicom_node.store.database import Store
from dicom_node.store.deliveries import Delivery

log = logging.getLogger(__name__)


class Unreachable(UserError):
    """No connection. Nothing was sent."""


def back_off(failures: int, cap: float) -> float:
    return min(cap, 0.5 * 2 ** min(failures, 30))


class Courier(Service):
    rest = 0.5

    def __init__(self, store: Store, settings: Settings, name: str) -> None:
        super().__init__(f"delivery to {name}")
        self._store, self._settings, self._queue = store, settings, name
        self._failures, self._outage, self._trouble = 0, "unknown", ""

    def connect(self) -> None:
        raise NotImplementedError

    def deliver(self, delivery: Delivery) -> None:
        """Send it, and record what came of that."""
        raise NotImplementedError

    def step(self) -> bool:
        settings = self._settings
        if not deliveries.is_due(self._store, self._queue, settings.shadow):
            return False
        try:
            self.connect()
        except Unreachable as error:
            if str(error) != self._outage:
                log.warning("%s What it is owed is kept, and tried again.", error)
            self._set_outage(str(error))
            self.stopping.wait(back_off(self._failures, settings.limits.retry_seconds))
            self._failures += 1
            return True
        self._failures = 0
        if delivery := deliveries.claim(self._store, self._queue, settings.limits.idle_seconds, settings.shadow):
            self._trouble = ""
            try:
                with metrics.stage_seconds.labels("deliver").time():
                    self.deliver(delivery)
            except Exception as error:
                self._postpone(delivery, describe(error))
            self._set_outage(self._trouble)
        return True

    def _set_outage(self, error: str) -> None:
        """A destination is down from its first failure until it next gives a final answer."""
        if error != self._outage:
            deliveries.record_outage(self._store, self._queue, error or None)
            self._outage = error

    def _delivered(self, delivery: Delivery) -> None:
        deliveries.delivered(self._store, delivery)
        log.info("%s delivered to %s", _named(delivery), self._queue)

    def _postpone(self, delivery: Delivery, error: str) -> None:
        pause = back_off(delivery.attempts, self._settings.limits.retry_seconds)
        deliveries.postpone(self._store, delivery, error, pause)
        self._trouble = error
        log.warning("%s not delivered: %s Next try in %g s.", _named(delivery), error, pause)
        # A busy destination is not offered its whole backlog at once. One bad object holds the rest up no longer.
        self.stopping.wait(min(pause, 1))


def _named(delivery: Delivery) -> str:
    return f"job {delivery.job_id}: {delivery.result.kind}" if delivery.job_id else delivery.result.kind
