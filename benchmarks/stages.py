"""Each stage of a study's way, beside the least that this machine needs for the same bytes or multiplications.

uv run python -m benchmarks.stages
"""

import os
import re
import secrets
import socket
import statistics
import tempfile
import threading
from functools import partial
from pathlib import Path

import numpy as np
import openvino
from openvino import opset13 as ops

from benchmarks.rig import milliseconds, rate_on_every_core, round_trip, store, studies
from inference.bundle import Bundle
from inference.runtimes.compilation import compiled
from inference.runtimes.on_openvino import OpenVinoRuntime
from inference.runtimes.quantization import measure_ranges, quantized
from inference.threads import MANY
from tests.support.node import NodeProcess
from tests.support.peers import Archive
from tests.support.tools import LOOPBACK

WARM_UP, TIMED = 3, 15


def networks_floor() -> float:
    """Their convolutions alone, at the rate of the kind that the CPU does best, with every core on its own."""
    picture = ops.parameter([1, 224, 224, 1], np.float32)
    grid = ops.reshape(picture, [1, 64, 28, 28], False)
    for channels in (64, *[256] * 9):
        weights = np.full((256, channels, 3, 3), 1 / channels / 9, np.float32)
        grid = ops.relu(ops.convolution(grid, weights, [1, 1], [1, 1], [1, 1], [1, 1]))
    grid.output(0).get_tensor().set_names({"grid"})
    ideal = openvino.Model([grid], [picture])
    run = OpenVinoRuntime(quantized(ideal, measure_ranges(ideal, np.ones((1, 224, 224), np.float32))), "int8", MANY)
    each = 1000 / rate_on_every_core(partial(run, np.ones((1, 224, 224), np.float32)))
    served = openvino.Core().read_model(compiled(Bundle.open()) / "f32.xml")
    return each * multiplications(served) / multiplications(ideal)


def multiplications(network: openvino.Model) -> int:
    convolutions = [node for node in network.get_ops() if node.get_type_name() in ("Convolution", "GroupConvolution")]
    return sum(int(np.prod([*one.get_input_shape(1), *list(one.get_output_shape(0))[2:]])) for one in convolutions)


def disk_floor(folder: Path, size: int) -> float:
    piece = bytes(2**17)

    def write() -> None:
        with (folder / secrets.token_hex(8)).open("wb", buffering=0) as file:
            for _ in range(size // len(piece)):
                file.write(piece)
            os.fsync(file.fileno())

    return milliseconds(write)


def wire_floor(size: int) -> float:
    with socket.create_server((LOOPBACK, 0)) as server, socket.create_connection(server.getsockname()) as sender:
        receiver, data, room = server.accept()[0], bytes(size), bytearray(size)

        def carry() -> None:
            threading.Thread(target=sender.sendall, args=(data,)).start()
            receiver.recv_into(room, size, socket.MSG_WAITALL)

        return milliseconds(carry)


def stage_totals(node: NodeProcess) -> dict[str, float]:
    found = re.findall(r'stage_seconds_sum\{stage="(\w+)"} (\S+)', node.get("/metrics")[1])
    return {stage: 1000 * float(seconds) for stage, seconds in found}


def main(folder: Path) -> None:
    files = studies(folder / "studies", WARM_UP + TIMED)
    with Archive(folder / "pacs") as archive:
        node = NodeProcess(folder, "--pacs", archive.address).start()
        try:
            for file in files[:WARM_UP]:
                round_trip(node.port, archive, [file])
            before = stage_totals(node)
            whole = statistics.mean(round_trip(node.port, archive, [file]) for file in files[WARM_UP:])
            taken = {stage: (total - before[stage]) / TIMED for stage, total in stage_totals(node).items()}
        finally:
            node.kill()
        results = sum(path.stat().st_size for path in archive.files()[-2:])
    with Archive(folder / "sink", "--ignore") as sink:
        sending = milliseconds(lambda: store(sink.port, files[:1]))
    image = np.fromfile(files[0], np.uint8)
    rest = whole - sum(taken[stage] for stage in ("render", "model", "results", "deliver"))
    rows = [
        ("Sender, receipt, queues", rest, sending, "storescu to a storescp that keeps nothing"),
        ("Decode and render", taken["render"], milliseconds(image.max), "one pass over the bytes"),
        ("Networks", taken["model"], networks_floor(), "their multiplications at the CPU's best int8 rate"),
        ("Results", taken["results"], disk_floor(folder, results), "writing and syncing as many bytes"),
        ("Delivery", taken["deliver"], wire_floor(results), "as many bytes over loopback"),
    ]
    rows.append(("PACS to PACS", whole, sum(row[2] for row in rows), ""))
    rows.append(("Of the receipt, header and sync", taken["store"], disk_floor(folder, image.size), "as for results"))
    print(f"{'':28} {'ms':>6} {'floor':>6}")
    for stage, ours, floor, what in rows:
        print(f"{stage:28} {ours:6.1f} {floor:6.1f}  {what}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
