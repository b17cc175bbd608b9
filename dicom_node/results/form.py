"""An object that is encoded once, with blanks for its UIDs, numbers and time, and then filled in for each image."""

import io
import re
import struct
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.uid import DigitalXRayImageStorageForPresentation

from dicom_node.results.instance import Maker, Reference, new_uid, sign

Elements = dict[int, bytes]
"""An object's top-level elements by tag, in explicit VR little endian."""

NO_TIME = datetime(1000, 1, 1)
# As long as a new UID, since the file's meta information states its own length.
OWN_SERIES, OWN_INSTANCE = "9.1".ljust(44, "9"), "9.2".ljust(44, "9")
SOURCE = Reference("9.3", "9.4", DigitalXRayImageStorageForPresentation, "9.5")  # highdicom wants a real class


def blank_uid(index: int) -> str:
    return f"9.6.{index}"


def blank_number(index: int) -> float:
    return 1e9 + index + 0.5


def encoded(dataset: Dataset) -> Elements:
    elements: Elements = {}
    character_set = dataset.get("SpecificCharacterSet")
    for element in dataset:
        file = DicomBytesIO()
        file.is_little_endian, file.is_implicit_VR = True, False
        write_data_element(file, element, character_set)
        elements[int(element.tag)] = file.getvalue()
    return elements


class Filled(NamedTuple):
    reference: Reference
    pieces: list[bytes | np.ndarray]
    """Of its file."""

    def file(self) -> bytes:
        return b"".join(map(bytes, self.pieces))

    def dataset(self) -> Dataset:
        return dcmread(io.BytesIO(self.file()))


class Form:
    def __init__(self, model: Dataset, maker: Maker) -> None:
        """The `model` refers to `SOURCE`, and all its text is ASCII."""
        sign(model, maker, NO_TIME)
        model.SeriesInstanceUID, model.SOPInstanceUID = OWN_SERIES, OWN_INSTANCE
        model.pop("SpecificCharacterSet", None)
        # No length encloses a blank, so a value of any length fits.
        for element in model.iterall():
            if element.VR == "SQ":
                element.is_undefined_length = True
                for item in element.value:
                    item.is_undefined_length_sequence_item = True
        model.save_as(file := io.BytesIO(), enforce_file_format=True)
        self._class, self._file, self._elements = str(model.SOPClassUID), file.getvalue(), encoded(model)
        self._elements[0] = self._file.removesuffix(b"".join(self._elements.values()))  # preamble and meta

    def filled(
        self, source: Reference, more: Elements, uids: Sequence[str] = (), numbers: Sequence[float] = ()
    ) -> Filled:
        """`more` elements are added, or take the place of the form's."""
        own = Reference(source.study_uid, new_uid(), self._class, new_uid())
        blanks = [OWN_SERIES, OWN_INSTANCE, *vars(SOURCE).values(), *map(blank_uid, range(len(uids)))]
        actual = [own.series_uid, own.sop_instance_uid, *vars(source).values(), *uids]
        values = dict(zip(map(_uid, blanks), map(_uid, actual), strict=True))
        values |= zip(_time(NO_TIME), _time(datetime.now()), strict=True)
        for index, number in enumerate(numbers):
            gaps = _number(blank := blank_number(index), str(blank))
            if not all(gap in self._file for gap in gaps):
                raise ValueError("a blank is not encoded as expected")
            values |= zip(gaps, _number(number, f"{number:g}"), strict=True)
        pattern = re.compile(b"|".join(map(re.escape, values)))
        elements = {tag: pattern.sub(lambda blank: values[blank[0]], one) for tag, one in self._elements.items()} | more
        return Filled(own, [b"".join(elements[tag] for tag in sorted(elements))])


def _value(kind: bytes, value: bytes, padding: bytes = b" ") -> bytes:
    """With its VR and length before it, so that it cannot match inside anything else."""
    value += padding * (len(value) % 2)
    return struct.pack("<2sH", kind, len(value)) + value


def _uid(value: str) -> bytes:
    return _value(b"UI", value.encode(), b"\0")


def _time(moment: datetime) -> tuple[bytes, bytes]:
    return _value(b"DA", f"{moment:%Y%m%d}".encode()), _value(b"TM", f"{moment:%H%M%S}".encode())


def _number(value: float, text: str) -> tuple[bytes, bytes]:
    """A measurement holds its number twice: as NumericValue and as FloatingPointValue."""
    return _value(b"DS", text.encode()), _value(b"FD", struct.pack("<d", value))
