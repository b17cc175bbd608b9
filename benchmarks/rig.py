"""What the timings share: detector-sized studies, DCMTK at both ends, and a stopwatch."""

import os
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from tests.support.images import chest, radiograph, save
from tests.support.peers import Archive
from tests.support.tools import LOOPBACK, run, wait_for


def milliseconds(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def studies(folder: Path, count: int, **tags: str) -> list[Path]:
    """Of 7.5 megapixels each, uncompressed."""
    folder.mkdir(exist_ok=True)
    pixels = (cv2.resize(chest(), (3000, 2500)) + np.random.default_rng(0).normal(0, 0.002, (2500, 3000))).clip(0, 1)
    files = [save(radiograph(pixels, **tags), folder / f"{number}.dcm") for number in range(count)]
    os.sync()
    return files


def store(port: int, files: Sequence[Path]) -> None:
    assert run("storescu", "-R", "-xe", "-aet", "PACS", LOOPBACK, port, *files).returncode == 0


def round_trip(port: int, archive: Archive, *batches: Sequence[Path]) -> float:
    """Milliseconds from starting a sender for each batch to the last byte of the last result."""
    expected, began = len(archive.files()) + 2 * sum(map(len, batches)), time.time()
    with ThreadPoolExecutor(len(batches)) as pool:
        list(pool.map(lambda batch: store(port, batch), batches))
    wait_for(lambda: len(os.listdir(archive.folder)) >= expected, 30 + expected)  # noqa: PTH208
    time.sleep(0.25)
    return 1000 * (archive.files()[-1].stat().st_mtime - began)
