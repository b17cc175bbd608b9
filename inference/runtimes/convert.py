"""The throwaway process: `python -m inference.runtimes.convert BUNDLE NETWORK.xml`."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import openvino

from inference.bundle import Bundle
from inference.networks.assembly import load_network
from inference.runtimes.compilation import INT8
from inference.runtimes.on_tensorflow import to_openvino
from inference.runtimes.quantization import quantized


def convert(bundle: Bundle, network: Path) -> None:
    with tempfile.TemporaryDirectory(dir=network.parents[1]) as scratch:
        whole = Path(scratch, "whole", network.name)
        converted = to_openvino(load_network(bundle))
        openvino.save_model(converted, whole, compress_to_fp16=False)
        if bundle.description.int8:
            openvino.save_model(quantized(converted, bundle.description.preprocessing), whole.with_name(INT8), False)
        for path in whole.parent.iterdir():
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        shutil.rmtree(network.parent, ignore_errors=True)
        whole.parent.rename(network.parent)


if __name__ == "__main__":
    convert(Bundle.open(Path(sys.argv[1])), Path(sys.argv[2]))
