"""Memory under a backlog of 5,000 images, and over a soak of 10,000.

uv run python -m benchmarks.soak [flags for `dicom-node start`]
"""

import sys
import tempfile
import time
from pathlib import Path

from tests.support.images import radiograph
from tests.support.node import NodeProcess
from tests.support.peers import Archive, RawSender
from tests.support.tools import wait_for

SETTINGS = "[limits]\nanalysis_seconds = 3600\n[retention]\ndelivered_days = 0"


def send(node: NodeProcess, count: int) -> None:
    for _ in range(count // 10):
        with RawSender(node.port) as sender:
            for _ in range(10):
                if sender.finish(sender.begin(radiograph())) != 0:
                    raise SystemExit("an image was refused")


def analyzed(node: NodeProcess) -> int:
    return node.log.count(": analyzed\n")


def report(node: NodeProcess, when: str) -> None:
    main, worker = (process.memory_info().rss / 1e6 for process in (node.family[0], node.worker))
    print(f"{when:28} main process {main:4.0f} MB, worker {worker:4.0f} MB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Archive(Path(scratch, "pacs"), "--ignore") as archive:
        node = NodeProcess(Path(scratch), "--pacs", archive.address, *sys.argv[1:], toml=SETTINGS).start()
        try:
            send(node, 200)
            node.settle(seconds=600)
            report(node, "after 200")
            node.worker.suspend()
            send(node, 5000)
            report(node, "with a backlog of 5,000")
            node.worker.resume()
            wait_for(lambda: time.sleep(5) or analyzed(node) >= 5200, 7200)
            report(node, "after 5,200")
            for done in range(5300, 10001, 100):
                send(node, 100)
                wait_for(lambda: time.sleep(1) or analyzed(node) >= done - 50, 600)  # noqa: B023
            node.settle(seconds=600)
            report(node, f"after {analyzed(node):,}")
        finally:
            node.kill()
