"""The throwaway process: `python -m inference.runtimes.convert BUNDLE NETWORK.xml`."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import openvino

from inference.bundle import Bundle
from inference.networks.assembly import load_network
from inference.runtimes.on_tensorflow import to_openvino


def convert(bundle: Path, network: Path) -> None:
    with tempfile.TemporaryDirectory(dir=network.parents[1]) as scratch:
        whole = Path(scratch, "whole", network.name)
        openvino.save_model(to_openvino(load_network(Bundle.open(bundle))), whole, compress_to_fp16=False)
        for path in whole.parent.iterdir():
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        shutil.rmtree(network.parent, ignore_errors=True)
        whole.parent.rename(network.parent)


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
