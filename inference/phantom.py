"""A drawn chest radiograph of nobody: the self-test's input, and the picture in the documentation."""

import cv2
import numpy as np


def phantom(side: int = 320, opacity: float = 0.5) -> np.ndarray:
    """Pixels from 0 to 1, with a patch of the given density low in the right lung."""
    y, x = np.mgrid[0 : 1 : side * 1j, -0.5 : 0.5 : side * 1j].astype(np.float32)
    out = np.abs(x)

    def inside(distance: np.ndarray, edge: float) -> np.ndarray:
        return 0.5 - 0.5 * np.tanh(distance / edge)

    def oval(across: np.ndarray, down: np.ndarray, width: float, height: float, edge: float) -> np.ndarray:
        return inside(np.hypot(across / width, down / height) - 1, edge)

    def texture(grain: int, seed: int) -> np.ndarray:
        # The legacy generator's stream is frozen, so every NumPy draws the same chest.
        noise = np.random.RandomState(seed).standard_normal((grain, grain)).astype(np.float32)
        return cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC)

    torso = inside(out - 0.43 - 0.1 * inside(y - 0.33, 0.08), 0.025) * inside(0.03 + 0.22 * out - y, 0.025)
    body = np.maximum(torso, inside(out - 0.11, 0.025))
    dome = 0.74 + 0.025 * (x > 0) + 2.6 * (out - 0.17) ** 2
    lungs = oval(out - 0.135 - 0.09 * y, y - 0.62, 0.185, 0.51, 0.06) * inside(y - dome, 0.009)
    heart = oval(x - 0.045 - 0.25 * (y - 0.62), y - 0.65, 0.15, 0.17, 0.06)
    arch = oval(x - 0.04, y - 0.33, 0.045, 0.05, 0.15)
    middle = np.maximum(np.maximum(heart, arch), inside(out - 0.035 - 0.04 * y, 0.014))
    air = lungs * (1 - middle)

    cage = oval(x, y - 0.66, 0.395, 0.6, 0.03) * inside(0.04 - out, 0.02)
    back_ribs = inside(0.35 - np.sin(2 * np.pi * (y - 1.7 * (out - 0.13) ** 2) / 0.078), 0.3) * inside(y - 0.8, 0.08)
    front_ribs = inside(0.5 - np.sin(2 * np.pi * (y + 1.3 * out**2 + 0.2 * out) / 0.11), 0.4) * inside(0.17 - out, 0.05)
    clavicles = inside(np.abs(y - 0.25 + 0.32 * out) - 0.012, 0.004) * inside(np.abs(out - 0.2) - 0.16, 0.01)
    spine = inside(out - 0.036, 0.008) * (0.75 + 0.25 * inside(np.sin(2 * np.pi * y / 0.055) - 0.7, 0.2))
    trachea = inside(out - 0.014, 0.006) * inside(y - 0.35, 0.03)
    hila = oval(out - 0.09, y - 0.47, 0.08, 0.17, 0.9)
    vessels = hila * (0.2 + 0.05 * texture(45, 1)) + 0.012 * texture(80, 2)
    patch = oval(x + 0.23, y - 0.6, 0.11, 0.11, 0.4) * (1 + 0.13 * texture(40, 3) + 0.06 * texture(90, 4))

    pixels = 0.04 + body * (0.4 + 0.34 * y - 0.9 * out**2 + 0.1 * middle + 0.09 * spine - 0.14 * trachea)
    pixels += air * (vessels + opacity * 0.75 * patch - 0.27 - 0.24 * y)
    pixels += cage * (0.075 * back_ribs + 0.03 * front_ribs) * (0.3 + 0.7 * air) + 0.12 * clavicles
    return (pixels + 0.005 * texture(200, 5)).clip(0, 1).astype(np.float32)
