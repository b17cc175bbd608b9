"""The standard's grayscale pipeline (PS3.3 C.11): stored value, modality value, brightness."""

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue


def first_number(source: Dataset, keyword: str) -> float | None:
    """The first value of a numeric attribute, or None if there is none that makes sense."""
    try:
        value = source.get(keyword)
        number = float(value[0] if isinstance(value, MultiValue | list) else value)
    except (TypeError, ValueError, IndexError):
        return None
    return number if np.isfinite(number) else None


def modality_values(stored: np.ndarray, source: Dataset) -> np.ndarray:
    if tables := source.get("ModalityLUTSequence"):
        return _look_up(stored, tables[0], source)[0]
    return stored * (first_number(source, "RescaleSlope") or 1.0) + (first_number(source, "RescaleIntercept") or 0.0)


def windowed(values: np.ndarray, source: Dataset) -> np.ndarray | None:
    """Brightness from 0 to 1 under the source's first VOI table or window, or None if it has neither."""
    if tables := source.get("VOILUTSequence"):
        output, highest = _look_up(values, tables[0], source)
        # The descriptor often overstates the depth, so the entries decide it.
        return output / (2 ** max(8, highest.bit_length()) - 1)
    centre, width = first_number(source, "WindowCenter"), first_number(source, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return None
    function = source.get("VOILUTFunction")
    if function == "SIGMOID":
        return 0.5 + 0.5 * np.tanh(2 * (values - centre) / width)
    if function != "LINEAR_EXACT" and width > 1:
        centre, width = centre - 0.5, width - 1
    return ((values - centre) / width + 0.5).clip(0, 1)


def is_inverted(source: Dataset) -> bool:
    # MONOCHROME1 with an INVERSE presentation shape is one inversion, not two (PS3.3 C.8.11.3).
    return source.PhotometricInterpretation == "MONOCHROME1" or source.get("PresentationLUTShape") == "INVERSE"


def _look_up(values: np.ndarray, table: Dataset, source: Dataset) -> tuple[np.ndarray, int]:
    """The table's output, and its largest entry."""
    count, first, _ = table.LUTDescriptor
    count = count % 2**16 or 2**16
    # Whether the first mapped value is signed is written unreliably. Take the reading that lies nearer the pixels.
    middle = float(values.min() + values.max()) / 2
    first = min(first % 2**16, first % 2**16 - 2**16, key=lambda start: abs(start + count / 2 - middle))
    data = table.LUTData
    if isinstance(data, bytes):
        entries = np.frombuffer(data, "<u2" if source.file_meta.TransferSyntaxUID.is_little_endian else ">u2")
    else:
        entries = np.atleast_1d(np.array(data)) % 2**16
    if len(entries) == (count + 1) // 2 < count:  # two 8-bit entries to a word
        entries = entries.astype("<u2").view(np.uint8)
    entries = entries[:count]
    return np.interp(values, first + np.arange(len(entries)), entries), int(entries.max())
