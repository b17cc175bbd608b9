"""An object is written to disk as it arrives, within the limits on its size and on the disk."""

from dicom_node.config.settings import MIB, Settings
from dicom_node.store.database import Store
from dicom_node.store.disk import Room, room
from dicom_node.store.spool import Draft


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
            self._draft.write(start)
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
                self._draft.write(data)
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
