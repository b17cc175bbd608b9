"""The throwaway process: `python -m inference.runtimes.convert BUNDLE FOLDER`."""

import sys
import tempfile
from pathlib import Path

import openvino
from safetensors.numpy import load_file

from inference.bundle import WEIGHTS, Bundle
from inference.cache import sync_file
from inference.networks.assembly import load_network
from inference.runtimes.on_tensorflow import to_openvino
from inference.runtimes.quantization import RANGES, generated_ranges, quantized


def convert(bundle: Bundle, folder: Path) -> None:
    networks = {"f32": to_openvino(load_network(bundle))}
    if bundle.description.int8:
        stored = {name: one for name, one in load_file(bundle.folder / WEIGHTS).items() if name.startswith(RANGES)}
        ranges = stored or generated_ranges(networks["f32"], bundle.description.preprocessing)
        networks["int8"] = quantized(networks["f32"], ranges)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        whole = Path(scratch, "whole")
        for precision, network in networks.items():
            openvino.save_model(network, whole / f"{precision}.xml", compress_to_fp16=False)
        for path in whole.iterdir():
            sync_file(path)
        whole.rename(folder)


if __name__ == "__main__":
    convert(Bundle.open(Path(sys.argv[1])), Path(sys.argv[2]))
