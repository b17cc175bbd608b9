"""Delivery of messages: to a webhook, or to an HL7 receiver."""

import logging
import time
from contextlib import closing
from typing import Any

from dicom_node.config.settings import Hl7, Settings, Webhook
from dicom_node.deliver import hl7, webhook
from dicom_node.deliver.courier import Courier
from dicom_node.network.connecting import to_hl7, to_web
from dicom_node.store import deliveries
from dicom_node.store.database import Store
from dicom_node.store.deliveries import Delivery

log = logging.getLogger(__name__)
STALE_SECONDS = 86400


def connect(settings: Settings, notifier: Webhook | Hl7) -> Any:
    return to_hl7(settings, notifier) if isinstance(notifier, Hl7) else to_web(settings, notifier.name, notifier.url)


class Messenger(Courier):
    def __init__(self, store: Store, settings: Settings, name: str) -> None:
        super().__init__(store, settings, name)
        self._notifier = settings.notifiers[name]
        self._connection: Any = None

    def connect(self) -> None:
        self.finish()
        self._connection = connect(self._settings, self._notifier)

    def finish(self) -> None:
        if self._connection:
            self._connection.close()

    def deliver(self, delivery: Delivery) -> None:
        assert delivery.payload and self._connection
        with closing(self._connection) as connection:
            # A correction or retraction matters however late it is.
            if delivery.payload["event"] == "result" and time.time() - delivery.payload["at"] > STALE_SECONDS:
                return deliveries.give_up(self._store, delivery, "cancelled", "more than a day old, so no longer news")
            if isinstance(self._notifier, Hl7):
                error, final = hl7.send(connection, self._notifier, self._settings.ae_title, delivery)
            else:
                error, final = webhook.send(connection, self._notifier, delivery)
        if not error:
            return self._delivered(delivery)
        if not final:
            return self._postpone(delivery, f"{self._queue} {error}.")
        remedy = f"{self._queue} {error}. Mend that there, and run `dicom-node jobs resend --refused`."
        log.error("%s", remedy)
        return deliveries.give_up(self._store, delivery, "refused" if delivery.job_id else "cancelled", remedy)
