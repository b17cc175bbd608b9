"""1,000 studies through 50 kills of the node, while the PACS comes and goes.

uv run python -m benchmarks.faults
"""

import tempfile
import time
from pathlib import Path

from tests.support.faults import survive

STUDIES, KILLS = 1000, 50

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        start = time.monotonic()
        repeated = survive(Path(scratch), STUDIES, KILLS, seed=2)
    print(f"{STUDIES} studies and {KILLS} kills in {time.monotonic() - start:.0f} s; {repeated} were offered again.")
    print("Each was scored, and has exactly one report and one capture at the PACS.")
