"""Pixel data in any transfer syntax, as stored values."""

import struct
from collections.abc import Callable
from typing import NamedTuple

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut, pixel_array

from inference.radiograph import Unreadable, require_usable_size
from inference.reading.halving import halved

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
JPEG_FRAME_MARKERS = {0xC0, 0xC1, 0xC2, 0xC3, 0xF7}
END_OF_IMAGE = b"\xff\xd9"


class Frame(NamedTuple):
    """What a compressed stream says of itself, read before a decoder allocates by it."""

    rows: int
    columns: int
    samples: int


def _jpeg_frame(stream: bytes) -> Frame:
    position = 2
    while (marker := stream[position + 1]) not in JPEG_FRAME_MARKERS:
        position += 1 if marker == 0xFF else 2 + int.from_bytes(stream[position + 2 : position + 4])
    return Frame(*struct.unpack_from(">HHB", stream, position + 5))


def _jpeg2000_frame(stream: bytes) -> Frame:
    size = stream.index(b"\xff\x4f\xff\x51") + 8
    right, bottom, left, top, samples = struct.unpack_from(">4I16xH", stream, size)
    return Frame(bottom - top, right - left, samples)


class Codec(NamedTuple):
    frame: Callable[[bytes], Frame]
    decode: Callable[[bytes], np.ndarray]


JPEG = Codec(_jpeg_frame, lambda stream: imagecodecs.jpeg8_decode(stream))
JPEG_LS = Codec(_jpeg_frame, lambda stream: imagecodecs.jpegls_decode(stream))
JPEG_2000 = Codec(_jpeg2000_frame, lambda stream: imagecodecs.jpeg2k_decode(stream, numthreads=4))
CODECS = {
    uid.JPEGLosslessSV1: JPEG,
    uid.JPEGLossless: JPEG,
    uid.JPEGLSLossless: JPEG_LS,
    uid.JPEG2000Lossless: JPEG_2000,
    uid.HTJ2KLossless: JPEG_2000,
    uid.HTJ2KLosslessRPCL: JPEG_2000,
    uid.JPEGLSNearLossless: JPEG_LS,
    uid.JPEG2000: JPEG_2000,
    uid.HTJ2K: JPEG_2000,
    uid.JPEGExtended12Bit: JPEG,
    uid.JPEGBaseline8Bit: JPEG,
}
TRANSFER_SYNTAXES = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    *CODECS,
]


def stored_values(source: Dataset, shortcut: bool) -> np.ndarray:
    """One value a pixel. A colour image comes back as its brightness."""
    if not source.get("PixelData"):
        raise Unreadable("the object holds no pixel data")
    for keyword in ("Rows", "Columns", "BitsAllocated", "PhotometricInterpretation"):
        if source.get(keyword) in (None, ""):
            raise Unreadable(f"the header lacks {keyword}")
    require_usable_size(source.Rows, source.Columns)
    if int(source.get("NumberOfFrames") or 1) > 1:
        raise Unreadable("the object holds several frames")
    if source.BitsAllocated not in (8, 16):
        raise Unreadable(f"pixels of {source.BitsAllocated} bits are not supported")

    declared = Frame(source.Rows, source.Columns, source.get("SamplesPerPixel") or 1)
    if declared.samples not in (1, 3):
        raise Unreadable(f"pixels of {declared.samples} samples are not supported")
    syntax = source.file_meta.TransferSyntaxUID
    if syntax not in TRANSFER_SYNTAXES:
        raise Unreadable(f"the transfer syntax is not supported: {syntax.name[:80]!r}")
    if syntax in CODECS:
        values = _decompressed(source, declared, CODECS[syntax], shortcut)
    elif declared.samples == 3:
        values = pixel_array(source)
    else:
        values = _grayscale(source, declared)

    if source.PhotometricInterpretation == "PALETTE COLOR":
        values = apply_color_lut(values, source)[..., :3]
    if values.ndim == 3:
        return (values @ LUMA).round().astype(np.uint16)
    return _without_unused_bits(values, source)


def _decompressed(source: Dataset, declared: Frame, codec: Codec, shortcut: bool) -> np.ndarray:
    stream = next(generate_frames(source.PixelData, number_of_frames=1))
    if (actual := codec.frame(stream)) != declared:
        raise Unreadable(
            f"the header says {declared.columns} x {declared.rows} x {declared.samples}, "
            f"but the compressed image is {actual.columns} x {actual.rows} x {actual.samples}"
        )
    # The decoders fill in what is missing, and say nothing.
    if END_OF_IMAGE not in stream.rstrip(b"\0")[-16:]:
        raise Unreadable("the compressed pixel data is cut short")
    if shortcut and (half := halved(source, stream)) is not None:
        return half
    values = codec.decode(stream)
    planes = values.ndim == 3 and values.shape[2] != 3
    return np.moveaxis(values, 0, 2) if planes else values


def _grayscale(source: Dataset, declared: Frame) -> np.ndarray:
    syntax, data = source.file_meta.TransferSyntaxUID, source.PixelData
    kind = np.dtype(f"{'<' if syntax.is_little_endian else '>'}u{source.BitsAllocated // 8}")
    count = declared.rows * declared.columns
    if syntax == uid.RLELossless:
        # Room for one more row shows up a header that declares too few.
        room = (count + declared.columns) * kind.itemsize
        data = imagecodecs.dicomrle_decode(next(generate_frames(data, number_of_frames=1)), kind, out=room)
    # Writers pad by a few bytes. A whole row too many means that Rows or Columns is wrong.
    if not 0 <= len(data) - count * kind.itemsize < max(2, min(declared.rows, declared.columns) * kind.itemsize):
        raise Unreadable(
            f"{declared.columns} x {declared.rows} pixels need {count * kind.itemsize:,} bytes, "
            f"but the pixel data has {len(data):,}"
        )
    if kind.itemsize == 1 and not syntax.is_little_endian and source["PixelData"].VR == "OW":
        data = np.frombuffer(data, np.uint16).byteswap().tobytes()
    values = np.frombuffer(data, kind, count).reshape(declared.rows, declared.columns)
    return values.astype(kind.newbyteorder("="), copy=False)


def _without_unused_bits(values: np.ndarray, source: Dataset) -> np.ndarray:
    """Drop whatever lies outside BitsStored, and extend the sign."""
    width = 8 * values.itemsize
    bits = min(source.get("BitsStored") or width, width)
    high = source.get("HighBit")
    native = not source.file_meta.TransferSyntaxUID.is_compressed
    above = width - 1 - high if native and high is not None and bits - 1 <= high < width else width - bits
    if source.get("PixelRepresentation") == 1:
        signed = values.view(f"i{values.itemsize}")
        return ((signed << above) >> (width - bits)).astype(np.int16, copy=False)
    unsigned = values.view(f"u{values.itemsize}")
    if above == width - bits and int(unsigned.max()) >> bits == 0:
        return unsigned
    return (unsigned << above) >> (width - bits)
