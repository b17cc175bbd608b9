"""A thread that does one kind of work, sleeps until woken, and outlives any error."""

import logging
import threading

from dicom_node.logs import describe

log = logging.getLogger(__name__)


class Service(threading.Thread):
    rest = 1.0
    """Seconds between looks when nobody wakes it. This catches work that another process queued."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name, daemon=True)
        self.stopping = threading.Event()
        self._woken, self._is_waiting = threading.Event(), False

    def step(self) -> bool:
        """Do some work, and say whether there may be more."""
        raise NotImplementedError

    def finish(self) -> None:
        """Called in the thread, once it has stopped."""

    @property
    def is_resting(self) -> bool:
        return self._is_waiting and not self._woken.is_set()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self.stopping.set()
        self.wake()

    def run(self) -> None:
        complaint = None
        while True:
            self._woken.clear()
            if self.stopping.is_set():
                return self.finish()
            try:
                if not self.step():
                    self._is_waiting = True
                    self._woken.wait(self.rest)
                    self._is_waiting = False
                complaint = None
            except Exception as error:
                if complaint != (complaint := describe(error)):
                    log.error("%s: %s; will keep trying", self.name, complaint)
                self.stopping.wait(1)
