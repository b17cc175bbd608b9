"""Replay real radiographs through the model as two scanners' weeks. One scanner's processing changes in week 7.

uv run python -m benchmarks.drift FOLDER_OF_PICTURES
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from dicom_node.analyze.analysis import Analysis, score
from dicom_node.monitor import drift
from dicom_node.store.database import Store
from inference.bundle import Bundle
from inference.ensemble import Ensemble
from inference.radiograph import Radiograph
from inference.reading import read_radiograph
from inference.threads import MANY, in_threads
from tests.support.replay import WEEK, replay

WEEKS, CHANGED_FROM, IMAGES, START = 8, 7, 80, 2900 * WEEK + 5 * 86400


def flattened(pixels: np.ndarray) -> np.ndarray:
    """Dynamic range compression, turned far up."""
    return pixels - 0.9 * cv2.GaussianBlur(pixels, (0, 0), len(pixels) / 25)


if __name__ == "__main__":
    model = Ensemble.load(Bundle.open(), callers=MANY)
    paths = np.random.default_rng(0).permutation(sorted(Path(sys.argv[1]).iterdir()))

    def summaries(pictures: list[np.ndarray]) -> list[dict]:
        return list(in_threads(lambda one: score(Analysis(radiograph=Radiograph(one)), model).summary(), pictures))

    with tempfile.TemporaryDirectory() as scratch:
        store = Store(Path(scratch), create=True)
        for week in range(1, WEEKS + 1):
            pictures = [read_radiograph(path).pixels for path in paths[(week - 1) * IMAGES : week * IMAGES]]
            usual = summaries(pictures)
            replay(store, "steady", usual, START + week * WEEK)
            changed = summaries([flattened(one) for one in pictures]) if week >= CHANGED_FROM else usual
            replay(store, "changed", changed, START + week * WEEK)
            with store.reading() as connection:
                alerts = [one.alert for one in drift.scanners(connection, START + week * WEEK) if one.alert]
            print(f"week {week}: {alerts or 'quiet'}", flush=True)
