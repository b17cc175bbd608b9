"""From a radiograph to the networks' input. Training and serving both come through here."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from inference.borders import exposed_area
from inference.bundle import Preprocessing

BINS = 256


@dataclass(frozen=True)
class Region:
    """The part of a radiograph that the networks see, in fractions of its width and height."""

    left: float
    top: float
    right: float
    bottom: float

    def resample(self, pixels: np.ndarray, size: int) -> np.ndarray:
        rows, columns = pixels.shape
        box = (self.left * columns, self.top * rows, self.right * columns, self.bottom * rows)
        picture = Image.fromarray(pixels).resize((size, size), Image.Resampling.BICUBIC, box, reducing_gap=2.0)
        return np.asarray(picture)


def prepare(pixels: np.ndarray, settings: Preprocessing) -> tuple[np.ndarray, Region]:
    """A square float32 picture from 0 to 1, and where it came from."""
    height, width = pixels.shape
    rows, columns = exposed_area(pixels) if settings.trim else (slice(0, height), slice(0, width))
    down, across = settings.crop * (rows.stop - rows.start), settings.crop * (columns.stop - columns.start)
    region = Region(
        (columns.start + across) / width,
        (rows.start + down) / height,
        (columns.stop - across) / width,
        (rows.stop - down) / height,
    )
    square = region.resample(pixels, settings.size)
    if settings.blur:
        square = cv2.GaussianBlur(square, (0, 0), settings.blur)
    return equalize(square, settings.equalize) if settings.equalize else square.clip(0, 1), region


def equalize(pixels: np.ndarray, contrast_limit: float) -> np.ndarray:
    """Histogram equalization without steps, so that a small change in the input stays small."""
    low, high = np.percentile(pixels[::2, ::2], (0.5, 99.5))
    if high - low < 1e-6:
        return np.zeros_like(pixels)
    position = np.clip((pixels - np.float32(low)) * np.float32(BINS / (high - low)), 0, BINS - 1e-3)
    bins = position.astype(np.intp)
    density = np.bincount(bins.ravel(), minlength=BINS) * (BINS / pixels.size)
    slope = cv2.GaussianBlur(np.minimum(density, contrast_limit)[None], (0, 0), 2)[0]
    slope /= slope.sum()
    return ((slope.cumsum() - slope)[bins] + slope[bins] * (position - bins)).astype(np.float32)
