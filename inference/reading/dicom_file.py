"""Parse a DICOM file in bounded memory, with or without its preamble."""

import io
import mmap
import warnings
import zlib
from pathlib import Path
from typing import BinaryIO, cast

import pydicom
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.dataset import FileMetaDataset
from pydicom.filereader import read_dataset as read_elements
from pydicom.tag import Tag

from inference.radiograph import Unreadable

MAX_INFLATED_BYTES = 256 * 2**20
MAX_HEADER_BYTES = 4 * 2**20
PIXEL_GROUP = 0x7FE0
META_START = 132
PIXEL_DATA, UNDEFINED = b"\xe0\x7f\x10\x00", 0xFFFFFFFF

# pydicom's complaints quote the offending value, which may be a patient's name.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
pydicom.config.settings.writing_validation_mode = pydicom.config.IGNORE
pydicom.config.logger.disabled = True
warnings.filterwarnings("ignore", module=r"(pydicom|highdicom|pynetdicom)(\.|$)")


def is_dicom(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(META_START)
    except OSError as error:
        raise Unreadable(f"the file cannot be opened: {error.strerror}") from error
    return start[128:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00", b"\x00\x08")


def read_dataset(path: Path, pixels: bool = True) -> Dataset:
    """The whole object, or without `pixels` as much of the header as lies in its first few megabytes."""
    try:
        # A read from a mapping stops at the file's end, whatever length an element claims.
        length = 0 if pixels else min(path.stat().st_size, MAX_HEADER_BYTES)
        with path.open("rb") as file:
            mapping = mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ)
        return _parse(cast(BinaryIO, mapping), pixels)
    except Unreadable:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:  # the disk's fault, not the object's
            raise
        raise Unreadable(f"the DICOM structure is damaged ({type(error).__name__})") from error


def _parse(file: BinaryIO, pixels: bool) -> Dataset:
    if file.read(META_START)[128:] != b"DICM":
        file.seek(0)
    meta = read_elements(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        # pydicom would inflate it in one piece, however large it turns out.
        body = _inflated(file, pixels)
        dataset = read_elements(body, False, True, stop_when=lambda tag, *_: not pixels and tag.group >= PIXEL_GROUP)
        dataset.file_meta = FileMetaDataset(meta)
        return dataset
    file.seek(0)
    dataset = pydicom.dcmread(file, force=True, stop_before_pixels=True)
    if pixels and not _map_pixels(dataset, cast(mmap.mmap, file)):
        file.seek(0)
        dataset = pydicom.dcmread(file, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, little = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    return dataset


def _map_pixels(dataset: Dataset, mapping: mmap.mmap) -> bool:
    """Plain ones stay in the file's mapping, since copying them takes as long as shrinking them."""
    implicit, little = cast(tuple[bool, bool], dataset.original_encoding)
    start = mapping.tell()
    header = mapping.read(8 if implicit else 12)
    length = int.from_bytes(header[-4:], "little")
    is_plain = little and header[:4] == PIXEL_DATA and (implicit or header[4:6] == b"OW") and length < UNDEFINED
    if not is_plain or dataset.get("SamplesPerPixel") != 1:
        return False
    pixels = cast(bytes, memoryview(mapping)[start + len(header) :][:length])
    dataset["PixelData"] = RawDataElement(Tag("PixelData"), "OW", length, pixels, 0, implicit, little)
    return True


def _inflated(file: BinaryIO, whole: bool) -> BinaryIO:
    inflater, body = zlib.decompressobj(-zlib.MAX_WBITS), io.BytesIO()
    while not inflater.eof and (whole or body.tell() < MAX_HEADER_BYTES) and (chunk := file.read(2**12)):
        body.write(inflater.decompress(chunk))
        if body.tell() > MAX_INFLATED_BYTES:
            raise Unreadable(f"the object inflates to more than {MAX_INFLATED_BYTES // 2**20} MiB")
    body.seek(0)
    return body
