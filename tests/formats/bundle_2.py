"""Bundle format 2 adds trunks that end early, and a bent calibration. The outputs are those that 0.3.0 gave."""

import json

import numpy as np
from safetensors.numpy import load_file, save_file

from tests.formats import bundle_1

SELF_TEST = {"logits": [-0.3289], "measures": [2.1316], "view": [0.8584, *[0.0157] * 9]}
PROBABILITY = 0.9829
TRUNKS = {"densenet201": (2, 320), "inception_v3": (1, 768), "resnet50": (1, 1024)}


def write(folder):
    bundle_1.write(folder, "spatial")
    cells, pooled = TRUNKS["densenet201"][1], sum(width for _, width in TRUNKS.values())
    tensors = load_file(folder / "weights.safetensors")
    for name, tensor in tensors.items():
        if len(tensor) in (96, 98):
            rows = cells if "projection" in name else len(tensor) - 96 + pooled
            tensors[name] = np.resize(tensor, (rows, *tensor.shape[1:])) / 4
    save_file(tensors, folder / "weights.safetensors")

    description = json.loads((folder / "model.json").read_text()) | {"format": 2, "self_test": SELF_TEST}
    [trunk] = description["members"][0]["trunks"]
    description["members"][0]["trunks"] = [
        trunk | {"architecture": architecture, "blocks": blocks} for architecture, (blocks, _) in TRUNKS.items()
    ]
    description["findings"][0]["calibration"]["bend"] = 2
    (folder / "model.json").write_text(json.dumps(description))
    return folder
