"""A report that is encoded once with blanks for its UIDs and numbers, and then filled in for each image."""

import io
import re
import struct
from collections.abc import Sequence
from typing import Self

from pydicom import Dataset, dcmread

NUMBER_WIDTH = 12


def lengths(uids: Sequence[str]) -> tuple[int, ...]:
    """As encoded. A value fills only a blank of its own length, so that no enclosing length changes."""
    return tuple(len(one) + len(one) % 2 for one in uids)


def _element(group: int, element: int, kind: bytes, value: bytes) -> bytes:
    return struct.pack("<HH2sH", group, element, kind, len(value)) + value


def _uid(value: str) -> bytes:
    """With its VR and length before it, so that it cannot match inside anything else."""
    return _element(0, 0, b"UI", value.encode().ljust(lengths([value])[0], b"\0"))[4:]


def _number(value: float, text: str) -> tuple[bytes, bytes]:
    """A measurement holds its number twice: as NumericValue and as FloatingPointValue."""
    return _element(0x40, 0xA30A, b"DS", text.encode().ljust(NUMBER_WIDTH)), _element(
        0x40, 0xA161, b"FD", struct.pack("<d", value)
    )


class Form:
    def __init__(self, uid_lengths: Sequence[int]) -> None:
        self.uids = [f"9{index}".ljust(length, "9")[:length] for index, length in enumerate(uid_lengths, start=10)]
        self._numbers: list[float] = []
        self._encoded = b""

    def number(self) -> float:
        """The next blank for a number."""
        self._numbers.append(10.0 ** (NUMBER_WIDTH - 3) + len(self._numbers) + 0.5)
        return self._numbers[-1]

    def of(self, report: Dataset) -> Self:
        report.save_as(file := io.BytesIO(), enforce_file_format=True)
        self._encoded = file.getvalue()
        return self

    def filled(self, uids: Sequence[str], numbers: Sequence[float]) -> Dataset:
        values = {_uid(blank): _uid(value) for blank, value in zip(self.uids, uids, strict=True)}
        for blank, value in zip(self._numbers, numbers, strict=True):
            values |= zip(_number(blank, str(blank)), _number(value, f"{value:g}"), strict=True)
        if not all(blank in self._encoded for blank in values):
            raise ValueError("a blank is not encoded as expected")
        return dcmread(
            io.BytesIO(re.sub(b"|".join(map(re.escape, values)), lambda blank: values[blank[0]], self._encoded))
        )
