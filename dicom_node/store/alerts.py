"""Conditions that somebody should hear of: once when each begins, and once when it ends."""

import logging

from sqlalchemy import Connection, delete, insert, select

from dicom_node.config.settings import Settings
from dicom_node.monitor import drift
from dicom_node.store.database import NOW, Store
from dicom_node.store.disk import Room
from dicom_node.store.outbox import add_message
from dicom_node.store.schema import alerts, deliveries, outages

log = logging.getLogger(__name__)
DISK = {Room.LOW: "The disk is filling up.", Room.NONE: "The disk is nearly full, and images are refused."}


def review(store: Store, settings: Settings, room: Room) -> None:
    with store.reading() as connection:
        current = _conditions(connection, settings, room)
        if current.keys() == _raised(connection).keys():
            return
    listeners = [webhook.name for webhook in settings.webhook if webhook.alerts]
    with store.writing() as connection:
        known = _raised(connection)  # again, since another node may have been first
        for key in sorted(current.keys() ^ known.keys()):
            text, event = (current[key], "alert") if key in current else (known[key], "resolved")
            begin, end = insert(alerts).values(key=key, since=NOW, text=text), delete(alerts).where(alerts.c.key == key)
            connection.execute(begin if key in current else end)
            if listeners:
                add_message(
                    connection, None, "alert", {"event": event, "kind": key.partition(" ")[0], "text": text}, listeners
                )
            log.log(logging.WARNING if key in current else logging.INFO, "%s: %s", event, text)


def _raised(connection: Connection) -> dict[str, str]:
    return {row.key: row.text for row in connection.execute(select(alerts))}


def _conditions(connection: Connection, settings: Settings, room: Room) -> dict[str, str]:
    found = {f"disk {room.value}": DISK[room]} if room in DISK else {}
    owed = select(deliveries.c.id).where(
        deliveries.c.state == "pending", deliveries.c.destination == outages.c.destination
    )
    lasting = select(outages).where(outages.c.since <= NOW - 60 * settings.limits.outage_minutes, owed.exists())
    found |= {
        f"destination {one.destination}": f"{one.destination} is down: {one.error}"
        for one in connection.execute(lasting)
    }
    return found | {f"drift {one.name}": one.alert for one in drift.scanners(connection, shown_weeks=2) if one.alert}
