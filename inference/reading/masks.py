"""Pixels that are no part of the picture: padding, and whatever a shutter covers."""

import cv2
import numpy as np
from pydicom import Dataset

from inference.radiograph import shrink
from inference.reading.grayscale import first_number


def hidden_pixels(stored: np.ndarray, source: Dataset) -> np.ndarray | None:
    """A mask at the working size, or None if all is shown."""
    masks = [mask for mask in (_padding(stored, source), *_shutters(stored.shape, source)) if mask is not None]
    if not masks:
        return None
    hidden = shrink(np.maximum.reduce(masks)) > 0
    return hidden if hidden.any() else None


def _padding(stored: np.ndarray, source: Dataset) -> np.ndarray | None:
    ends = [first_number(source, keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if ends[0] is None:
        return None
    # Written as US or SS, not always to match the pixels.
    values = np.array([int(end) for end in ends if end is not None]).astype(stored.dtype)
    return cv2.inRange(stored, np.array(float(values.min())), np.array(float(values.max())))


def _shutters(shape: tuple[int, ...], source: Dataset) -> list[np.ndarray]:
    def numbers(*keywords: str) -> list[int]:
        return np.concatenate([np.array(source.get(keyword), int, ndmin=1) for keyword in keywords]).tolist()

    masks = []
    for outline in set(np.atleast_1d(source.get("ShutterShape") or [])):
        mask = np.full(shape, 255, np.uint8)
        try:  # coordinates count from 1, rows first
            if outline == "RECTANGULAR":
                left, right = numbers("ShutterLeftVerticalEdge", "ShutterRightVerticalEdge")
                upper, lower = numbers("ShutterUpperHorizontalEdge", "ShutterLowerHorizontalEdge")
                cv2.rectangle(mask, (left - 1, upper - 1), (right - 1, lower - 1), 0, -1)
            elif outline == "CIRCULAR":
                row, column, radius = numbers("CenterOfCircularShutter", "RadiusOfCircularShutter")
                cv2.circle(mask, (column - 1, row - 1), radius, 0, -1)
            elif outline == "POLYGONAL":
                vertices = np.array(numbers("VerticesOfThePolygonalShutter"), np.int32).reshape(-1, 2)
                cv2.fillPoly(mask, [vertices[:, ::-1] - 1], 0)
        except (TypeError, ValueError, cv2.error):
            continue
        # A viewer ignores a shutter that is incomplete or has no opening.
        if mask.size - cv2.countNonZero(mask) > mask.size / 100:
            masks.append(mask)
    return masks
