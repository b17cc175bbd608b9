"""Fetch one study after another, as fast as the rate, the live studies and the disk allow."""

import time
from collections.abc import Callable
from typing import NamedTuple

from dicom_node.backfill.archive import MOVE, Archive, BrokeOff
from dicom_node.backfill.finding import Finder, Study
from dicom_node.config.settings import Settings
from dicom_node.store import backfills
from dicom_node.store.database import Store
from dicom_node.store.disk import floor

AHEAD = 4  # images that may wait for a worker
DISK_MARGIN = 5  # times the guard's floor; its warning comes at 3
OUTCOMES = FETCHED, KNOWN, NO_CHEST = "fetched", "known already", "without a frontal chest"


class Order(NamedTuple):
    archive: Archive
    finder: Finder
    service: str
    purpose: str
    per_minute: float


class Fetcher:
    def __init__(self, store: Store, settings: Settings, order: Order, say: Callable[[str], None]) -> None:
        self._store, self._settings, self._order, self._say = store, settings, order, say
        self._due = 0.0

    def fetch(self, study: Study) -> str:
        """One of the OUTCOMES, or why it failed."""
        archive, finder, service, purpose, per_minute = self._order
        if backfills.is_known(self._store, study.uid, purpose):
            return KNOWN
        time.sleep(max(0, self._due - time.monotonic()))
        self._wait(self._obstacle)
        try:
            if series := finder.series(study):
                self._due = time.monotonic() + 60 / per_minute
            if series and service == MOVE:  # tells the node, which gets the images, that they are not live
                backfills.mark(self._store, study.uid, study.patient_id, purpose, done=False)
            faults = [archive.retrieve(service, study.uid, one) for one in series]
        except BrokeOff as error:
            return str(error)
        if fault := next(filter(None, faults), None):
            return fault
        backfills.mark(self._store, study.uid, study.patient_id, purpose, done=True)
        return FETCHED if series else NO_CHEST

    def finish(self) -> None:
        """Wait until all that was fetched is analyzed."""
        self._wait(lambda: "the node to analyze them" if backfills.queued(self._store)[1] else "")

    def _obstacle(self) -> str:
        free, total = self._store.spool.disk()
        if free < DISK_MARGIN * floor(total, self._settings.limits):
            return "more free disk"
        live, past = backfills.queued(self._store)
        return "live studies" if live else "the node to analyze them" if past >= AHEAD else ""

    def _wait(self, obstacle: Callable[[], str]) -> None:
        began, said = time.monotonic(), ""
        while why := obstacle():
            if (is_long := time.monotonic() - began > 3) and said != why:
                self._say(f"Waiting for {(said := why)}.")
            time.sleep(1 if is_long else 0.05)
