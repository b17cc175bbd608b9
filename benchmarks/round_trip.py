"""PACS to PACS: dicom-node against `benchmarks.stock_node`, in turn, on the same 7.5-megapixel studies.

    uv run python -m benchmarks.round_trip [--syntax jpeg-ls jpeg-2000] [--pictures FOLDER]

Latency is the median time from starting storescu with one study to the last byte of its second result at storescp.
Throughput and memory are those of a burst over four associations. Each run starts both nodes anew.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from pydicom import dcmread
from pydicom.pixels import get_decoder

from benchmarks.rig import SYNTAXES, node_in, round_trip, studies, with_peak_memory
from tests.support.images import numbers
from tests.support.peers import Archive
from tests.support.tools import free_port, listens, wait_for

ASSOCIATIONS = 4
SMALLEST_CAPTURE = 1000
WITH_PLUG_INS = "uv run --with 'pylibjpeg[libjpeg,openjpeg]' --with pyjpegls"


class Figures(NamedTuple):
    latency: float
    rate: float
    memory: float

    def __str__(self) -> str:
        return f"{self.latency:.0f} ms, {self.rate:.2f} studies a second, {self.memory:.0f} MB"


@contextmanager
def stock_node(folder: Path, archive: Archive) -> Iterator[tuple[int, int]]:
    """Gives its process ID and its port, as the next one does."""
    port, environment = free_port(), os.environ | {"TMPDIR": str(folder), "TF_CPP_MIN_LOG_LEVEL": "3"}
    words = [sys.executable, "-m", "benchmarks.stock_node", str(port), str(archive.port)]
    with subprocess.Popen(words, env=environment) as process:
        try:
            wait_for(lambda: process.poll() is not None or listens(port), 900)
            assert process.poll() is None, "the stock node did not start"
            yield process.pid, port
        finally:
            process.kill()


@contextmanager
def dicom_node(folder: Path, archive: Archive) -> Iterator[tuple[int, int]]:
    with node_in(folder, "--pacs", archive.address) as node:
        yield node.process.pid, node.port


NODES = {"stock node": stock_node, "dicom-node": dicom_node}


def measure(name: str, files: Mapping[str, Sequence[Path]], options: argparse.Namespace) -> Iterator[Figures]:
    """For each syntax in turn, in one run of the node."""
    with tempfile.TemporaryDirectory() as scratch, Archive(Path(scratch, "pacs")) as archive:
        with NODES[name](Path(scratch), archive) as (pid, port):
            for syntax, its in files.items():
                singles, burst = its[: -options.burst], its[-options.burst :]
                batches = [burst[first::ASSOCIATIONS] for first in range(min(ASSOCIATIONS, len(burst)))]
                times = [round_trip(port, archive, [file], syntax=syntax) for file in singles]
                taken, memory = with_peak_memory(pid, partial(round_trip, port, archive, *batches, syntax=syntax))
                yield Figures(statistics.median(times[options.warm_up :]), 1000 * len(burst) / taken, memory)
        for its in files.values():
            require_answers(name, its, archive)


def require_answers(name: str, files: Sequence[Path], archive: Archive) -> None:
    """A node that says "Not analyzed" would be quick."""
    for file in files:
        results = archive.results(dcmread(file, stop_before_pixels=True))
        is_scored = any(numbers(one) for one in results if one.Modality == "SR")
        is_drawn = any(max(one.pixel_array.shape) >= SMALLEST_CAPTURE for one in results if "PixelData" in one)
        if not (is_scored and is_drawn):
            raise SystemExit(f"{name} gave study {file.stem} no score, or no capture. Are the pictures frontal chests?")


def spread(values: Sequence[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def summarize(syntax: str, stock: Sequence[Figures], ours: Sequence[Figures]) -> None:
    print(f"{syntax}:")
    for name, runs in zip(NODES, (stock, ours), strict=True):
        print(f"  median, {name}: {Figures(*map(statistics.median, zip(*runs, strict=True)))}")
    pairs = list(zip(stock, ours, strict=True))
    print("  times faster, latency:", spread([theirs.latency / own.latency for theirs, own in pairs], ".2f"))
    print("  times faster, throughput:", spread([own.rate / theirs.rate for theirs, own in pairs], ".2f"))
    print("  share of the memory:", spread([own.memory / theirs.memory for theirs, own in pairs], ".0%"))


def main(options: argparse.Namespace) -> None:
    for syntax in options.syntax:
        if not (decoder := get_decoder(SYNTAXES[syntax][0])).is_available:
            raise SystemExit(f"pydicom needs a plug-in for {syntax}: {WITH_PLUG_INS} python -m ...")
        print(f"{syntax}; pydicom's plug-ins for it: {', '.join(decoder.available_plugins) or 'none needed'}")
    pictures, runs = sorted(options.pictures.iterdir()) if options.pictures else [], defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        count = options.warm_up + options.singles + options.burst
        files = {syntax: studies(Path(scratch, syntax), count, syntax, pictures) for syntax in options.syntax}
        for number, name in product(range(1, options.runs + 1), NODES):
            for syntax, figures in zip(files, measure(name, files, options), strict=True):
                runs[syntax, name].append(figures)
                print(f"run {number}, {name}, {syntax}: {figures}", flush=True)
    for syntax in files:
        summarize(syntax, *(runs[syntax, name] for name in NODES))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--syntax", choices=SYNTAXES, nargs="+", default=["explicit"])
    parser.add_argument("--pictures", type=Path, help="a folder of frontal chests, in place of the one public chest")
    for flag, default, meaning in [
        ("--runs", 5, "runs of each node"),
        ("--warm-up", 3, "studies that are not timed"),
        ("--singles", 15, "studies for the latency"),
        ("--burst", 40, "studies for the throughput"),
    ]:
        parser.add_argument(flag, type=int, default=default, help=f"{meaning}; by default {default}")
    main(parser.parse_args())
