"""Fetch one study after another, as fast as the rate, the live studies and the disk allow."""

import time
from collections.abc import Callable

from dicom_node.backfill.archive import MOVE, Archive, BrokeOff
from dicom_node.backfill.finding import Finder, Study
from dicom_node.config.settings import Settings
from dicom_node.store import backfills
from dicom_node.store.database import Store
from dicom_node.store.disk import floor

AHEAD = 4  # images that may wait for a worker
DISK_MARGIN = 5  # times the guard's floor; its warning comes at 3


class Fetcher:
    def __init__(
        self, store: Store, settings: Settings, purpose: str, per_minute: float, waiting: Callable[[str], None]
    ) -> None:
        """`waiting` is told why nothing is being fetched, and then "" once it is again."""
        self._store, self._settings, self._purpose, self._waiting = store, settings, purpose, waiting
        self._interval, self._due = 60 / per_minute, 0.0

    def fetch(self, archive: Archive, finder: Finder, service: str, study: Study) -> str:
        """What came of it: fetched, known, no chest, or why it failed."""
        if backfills.is_known(self._store, study.uid, self._purpose):
            return "known"
        self._wait_for_its_turn()
        try:
            series = finder.series(study)
            if series and service == MOVE:  # tells the node, which gets the images, that they are not live
                backfills.mark(self._store, study.uid, study.patient_id, self._purpose, done=False)
            faults = [archive.retrieve(service, study.uid, one) for one in series]
        except BrokeOff as error:
            return str(error)
        self._due = max(self._due, time.monotonic() - self._interval) + self._interval * bool(series)
        if fault := next(filter(None, faults), None):
            return fault
        backfills.mark(self._store, study.uid, study.patient_id, self._purpose, done=True)
        return "fetched" if series else "no chest"

    def finish(self) -> None:
        """Wait until all that was fetched is analyzed."""
        self._wait(lambda: "the node to analyze them" if backfills.queued(self._store)[1] else "")

    def _wait_for_its_turn(self) -> None:
        time.sleep(max(0, self._due - time.monotonic()))
        self._wait(self._obstacle)
        self._due = time.monotonic()

    def _obstacle(self) -> str:
        free, total = self._store.spool.disk()
        if free < DISK_MARGIN * floor(total, self._settings.limits):
            return "more free disk"
        live, past = backfills.queued(self._store)
        return "live studies" if live else "the node to analyze them" if past >= AHEAD else ""

    def _wait(self, obstacle: Callable[[], str]) -> None:
        began = time.monotonic()
        while why := obstacle():
            if is_long := time.monotonic() - began > 3:
                self._waiting(why)
            time.sleep(1 if is_long else 0.05)
        self._waiting("")
