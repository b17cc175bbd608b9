"""Time and peak memory of `train` on ever more images, with a network small enough to get through them.

uv run python -m benchmarks.many_images 10000 100000
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from tests.support.tools import COMMAND

RECIPE = """
name = "many"
members = ["mobilenet_v2"]
heads = [{}]
preprocessing = { size = 80, trim = false, equalize = 0 }
split = { test = 0.2, folds = 4, fitted = 1 }
fitting = { epochs = 2, batch = 256 }
"""


def measure(folder: Path, count: int) -> None:
    random, lines = np.random.default_rng(0), ["path,patient,view,sex,age,spot"]
    for index in range(count):
        picture = cv2.resize(random.integers(0, 200, (20, 20), np.uint8), (128, 128))
        cv2.imwrite(str(folder / f"{index}.jpg"), cv2.circle(picture, (64, 64), 9 * (index % 2), 255, -1))
        lines.append(f"{index}.jpg,patient-{index // 3},PA,F,{20 + index % 60},{index % 2}")
    (folder / "many.csv").write_text("\n".join(lines))
    (folder / "many.toml").write_text(RECIPE)
    began, cache = time.monotonic(), {"DICOM_NODE_CACHE_DIR": str(folder / "cache")}
    command = [*COMMAND, "train", folder / "many.toml", "--data", folder / "many.csv", "--out", folder / "out"]
    _, status, usage = os.wait4(subprocess.Popen(command, env=os.environ | cache).pid, 0)
    assert status == 0
    seconds = f"{time.monotonic() - began:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU"
    print(f"{count} images: {seconds}, {usage.ru_maxrss / 1000:.0f} MB at most", flush=True)


if __name__ == "__main__":
    for count in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), int(count))
