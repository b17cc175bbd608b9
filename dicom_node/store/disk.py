"""The disk guard: a warning first, then refusal while there is still room to finish what was accepted."""

from enum import Enum

from dicom_node.config.settings import MIB, Limits
from dicom_node.store.spool import Spool


class Room(Enum):
    AMPLE = "ample"
    LOW = "low"
    NONE = "none"


def room(spool: Spool, limits: Limits) -> Room:
    free, total = spool.disk()
    least = floor(total, limits)
    return Room.NONE if free < least else Room.LOW if free < 3 * least else Room.AMPLE


def floor(total: int, limits: Limits) -> float:
    return min(1024 * MIB, total / 20) if limits.min_free_mb is None else limits.min_free_mb * MIB
