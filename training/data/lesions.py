"""Opacities drawn on clear lungs. The picture differs from a negative one in the lung alone, and its place is known."""

import cv2
import numpy as np

from training.data.augmentation import Random


def draw_opacities(pixels: np.ndarray, random: Random) -> tuple[np.ndarray, np.ndarray]:
    """The picture with one to three hazy patches, and their mask."""
    rows, columns = pixels.shape
    y, x = np.mgrid[0 : 1 : rows * 1j, 0 : 1 : columns * 1j].astype(np.float32)
    smooth = cv2.GaussianBlur(pixels, (0, 0), columns / 50)
    fields = np.hypot((np.abs(x - 0.5) - 0.2) / 0.15, (y - 0.48) / 0.24) < 1
    tissue = np.percentile(smooth[(np.abs(x - 0.52) < 0.1) & (np.abs(y - 0.62) < 0.15)], 60)
    air = ((tissue - smooth) / max(tissue - np.percentile(smooth[fields], 25), 1e-3)).clip(0, 1)

    def texture(grain: int) -> np.ndarray:
        noise = random.standard_normal((grain, grain), np.float32)
        return cv2.resize(noise, (columns, rows), interpolation=cv2.INTER_CUBIC)

    places = np.flatnonzero(fields & (air >= min(0.6, air[fields].max())))
    patches = np.zeros_like(pixels)
    for centre in random.choice(places, random.integers(1, 4)):
        width, height = random.uniform(0.06, 0.12), random.uniform(0.07, 0.18)
        distance = np.hypot((x - x.flat[centre]) / width, (y - y.flat[centre]) / height) + 0.18 * texture(14)
        patches = np.maximum(patches, 0.5 - 0.5 * np.tanh((distance - 1) / random.uniform(0.25, 0.5)))
    mottle = 1 + random.uniform(0.05, 0.2) * texture(35) + random.uniform(0.03, 0.15) * texture(80)
    density = (random.uniform(0.35, 0.8) * patches * mottle).clip(0, 1)
    # Fluid takes the place of air: it brings the lung towards the heart's brightness, and leaves the ribs.
    drawn = pixels + density * (tissue - smooth).clip(0).astype(np.float32) * air**0.5
    return drawn.astype(np.float32), (patches * air**0.5 > 0.45).astype(np.float32)
