"""The command line, whole process: `analyze` on one, a hundred and a thousand pictures, against the bare ensemble.

uv run python -m benchmarks.commands FOLDER_OF_PICTURES
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.rig import milliseconds, studies
from inference.bundle import Bundle
from inference.ensemble import Ensemble
from inference.threads import MANY, in_threads
from tests.support.tools import COMMAND, cli


def analyze(paths: list[Path]) -> tuple[float, float]:
    """Seconds, and megabytes at most."""
    began = time.perf_counter()
    process = subprocess.Popen([*COMMAND, "analyze", "--json", *paths], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - began, usage.ru_maxrss / 1000


if __name__ == "__main__":
    pictures = sorted(Path(sys.argv[1]).iterdir())
    with tempfile.TemporaryDirectory() as scratch:
        study = studies(Path(scratch), 1)
        print(f"analyze, one 7.5-megapixel file: {milliseconds(lambda: analyze(study)):.0f} ms")
    print(f"--help: {milliseconds(lambda: cli('--help')):.0f} ms")
    measured = {count: analyze(pictures[:count]) for count in (100, 1000)}
    runtime, blank = Ensemble.load(Bundle.open(), callers=MANY).runtime, np.zeros((1, 224, 224), np.float32)
    bare = 40_000 / milliseconds(lambda: list(in_threads(runtime, [blank] * 40)), 3)
    print(f"the bare ensemble: {bare:.1f} a second")
    for count, (seconds, memory) in measured.items():
        print(f"analyze, {count}: {seconds:.1f} s, {count / seconds / bare:.0%} of the bare rate, {memory:.0f} MB")
