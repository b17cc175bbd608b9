"""One picture, in the many forms in which scanners and people store it."""

import cv2
import numpy as np
from PIL import Image
from pydicom import uid

from tests.support.images import encoded, lut, save, with_values


def _levels(pixels, highest, kind="u2"):
    return (pixels * highest).round().astype(kind)


def _resized(pixels, factor):
    return cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC).clip(0, 1)


def _padded(pixels):
    image = with_values(np.pad(_levels(pixels, 3000) + 1, ((31, 80), (57, 12)), constant_values=4095), 12)
    image.add_new("PixelPaddingValue", "US", 4095)
    return image


def _behind_a_sigmoid(pixels):
    shown = 0.002 + 0.996 * pixels
    stored = 30000 + 16000 / 4 * np.log(shown / (1 - shown))
    return with_values(stored.round().astype("u2"), 16, WindowCenter=30000, WindowWidth=16000, VOILUTFunction="SIGMOID")


FULL = {"WindowCenter": 2048, "WindowWidth": 4096}
NEGATIVE = {"PhotometricInterpretation": "MONOCHROME1"}
DICOM_FORMS = {
    "12 bits": lambda p: with_values(_levels(p, 4095), 12, **FULL),
    "8 bits": lambda p: with_values(_levels(p, 255, "u1"), 8),
    "16 bits": lambda p: with_values(_levels(p, 65535), 16),
    "MONOCHROME1": lambda p: with_values(_levels(1 - p, 4095), 12, **FULL, **NEGATIVE),
    "MONOCHROME1 INVERSE": lambda p: with_values(_levels(1 - p, 4095), 12, PresentationLUTShape="INVERSE", **NEGATIVE),
    "signed and rescaled": lambda p: with_values(
        _levels(p - 0.5, 2046, "i2"), 12, RescaleSlope=2, RescaleIntercept=2048, **FULL
    ),
    "junk above the bits": lambda p: with_values(_levels(p, 4095) | 0xA000, 12, **FULL),
    "VOI table": lambda p: with_values(
        _levels(p**0.7, 16383), 14, VOILUTSequence=lut(np.linspace(0, 1, 16384) ** (1 / 0.7) * 4095)
    ),
    "sigmoid": _behind_a_sigmoid,
    "padded": _padded,
    "collimated": lambda p: with_values(np.pad(_levels(p, 1500), len(p) // 5, constant_values=4000), 12),
    "twice the size": lambda p: with_values(_levels(_resized(p, 2), 4095), 12, **FULL),
    "detector size": lambda p: with_values(_levels(_resized(p, 3001 / max(p.shape)), 4095), 12, **FULL),
    "that in JPEG 2000": lambda p: encoded(DICOM_FORMS["detector size"](p), uid.JPEG2000Lossless),
}


def _gray(pixels):
    return Image.fromarray(_levels(pixels, 255, "u1"))


def _rotated_by_exif(pixels, path):
    (exif := Image.Exif())[0x0112] = 6
    _gray(pixels).rotate(90, expand=True).save(path, "JPEG", quality=98, exif=exif)


def _palette(pixels, path):
    order = np.random.default_rng(0).permutation(256).astype("u1")
    picture = Image.fromarray(order[_levels(pixels, 255, "u1")])
    picture.putpalette(np.argsort(order).astype("u1").repeat(3).tobytes())
    picture.save(path, "PNG")


def _on_transparent_white(pixels, path):
    canvas = Image.new("RGBA", (pixels.shape[1] + 90, len(pixels) + 90), (255, 255, 255, 0))
    canvas.paste(_gray(pixels), (40, 50))
    canvas.save(path, "PNG")


PICTURE_FORMS = {
    "16-bit PNG": lambda p, path: Image.fromarray(_levels(p, 65535)).save(path, "PNG"),
    "12 bits in a TIFF": lambda p, path: Image.fromarray(_levels(p, 4095)).save(path, "TIFF"),
    "RGB JPEG": lambda p, path: _gray(p).convert("RGB").save(path, "JPEG", quality=98),
    "gray and alpha": lambda p, path: _gray(p).convert("LA").save(path, "PNG"),
    "transparent margin": _on_transparent_white,
    "palette": _palette,
    "EXIF-rotated": _rotated_by_exif,
}


def write(form, pixels, folder):
    """To a file with no extension."""
    path = folder / "image"
    if form in DICOM_FORMS:
        return save(DICOM_FORMS[form](pixels), path)
    PICTURE_FORMS[form](pixels, path)
    return path
