"""Find the exposed part of a picture, inside any padding, frame or collimation."""

import numpy as np

Window = tuple[slice, slice]

# Exact borders go first, so that a picture is trimmed the same with or without one added around it.
TOLERANCES = (0.004, 0.004, 0.02, 0.02)
FLAT_SHARE = 0.88  # leaves room for a label on the border
SAMPLES = 96


def exposed_area(pixels: np.ndarray) -> Window:
    """Rows and columns left once flat lines are peeled from each edge. A nearly flat picture stays whole."""
    top, left = 0, 0
    area = pixels
    settled = 0.0
    for tolerance in TOLERANCES:
        if tolerance == settled:
            continue
        rows, columns = area.shape
        centre = area[np.ix_(_spread(rows, 0.25), _spread(columns, 0.25))]
        low, high = np.percentile(centre, (2, 98))
        above, below, before, after = (
            _flat_lines(lines, tolerance * (high - low)) for lines in (area, area[::-1], area.T, area.T[::-1])
        )
        if rows - above - below < pixels.shape[0] / 5 or columns - before - after < pixels.shape[1] / 5:
            break
        settled = 0 if above or below or before or after else tolerance
        area = area[above : rows - below, before : columns - after]
        top, left = top + above, left + before
    return slice(top, top + area.shape[0]), slice(left, left + area.shape[1])


def _spread(length: int, margin: float = 0.0) -> np.ndarray:
    return ((margin + (1 - 2 * margin) * (np.arange(SAMPLES) + 0.5) / SAMPLES) * length).astype(int)


def _flat_lines(lines: np.ndarray, tolerance: float) -> int:
    """How many lines, from the first on, are flat."""
    sampled = _spread(lines.shape[1])
    for start in range(0, len(lines), 16):
        block = lines[start : start + 16, sampled].astype(np.float32)
        median = np.sort(block, axis=1)[:, SAMPLES // 2, None]
        flat = (np.abs(block - median) <= tolerance).mean(axis=1) >= FLAT_SHARE
        if not flat.all():
            return start + int(flat.argmin())
    return len(lines)
