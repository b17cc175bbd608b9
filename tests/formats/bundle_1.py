"""Bundle format 1, with each kind of top. Its gate admits any picture. The outputs are those that 0.1.0 gave."""

import json
import math

import numpy as np
from safetensors.numpy import save_file

SELF_TESTS = {
    "spatial": {
        "logits": [-1.2413],
        "measures": [1.504],
        "view": [0.8583, 0.0158, 0.0158, 0.0157, 0.0157, 0.0158, 0.0157, 0.0157, 0.0157, 0.0157],
    },
    "dense": {
        "logits": [-0.7658],
        "view": [0.8585, 0.0157, 0.0157, 0.0157, 0.0157, 0.0157, 0.0157, 0.0157, 0.0157, 0.0157],
    },
}
RESULTS = {"spatial": "positive", "dense": "negative"}
TOPS = [(8, 8), (25, 8), (2, 8, 4), (2, 4, 4), (2, 1, 1, 4), (2, 4, 1), (2, 1, 1, 1), (2, 4, 1), (96, 2), (2, 1)]


def write(folder, kind):
    spatial = kind == "spatial"
    width = 96 if spatial else 1280
    shapes = {"member0.pooled.mean": (width,), "member0.pooled.scale": (width,)}
    shapes |= {"gate.mean": (width,), "gate.scale": (width,), "gate.kernel": (width, 10)}
    if spatial:
        shapes |= {"member0.projection.kernel": (96, 8), "member0.projection.bias": (8,)}
        shapes |= {f"member0.tops.{index}": shape for index, shape in enumerate(TOPS)}
        shapes |= {"measures.mean": (98,), "measures.scale": (98,), "measures.kernel": (98, 1), "measures.bias": (1,)}
    else:
        layers = [(1280, 4), (4,), (4, 2), (2,)]
        shapes |= {f"member0.fold{fold}.top.{index}": one for fold in (0, 1) for index, one in enumerate(layers)}
    tensors = {
        name: np.sin(number + np.arange(math.prod(shape)) ** 2, dtype=np.float64).reshape(shape).astype(np.float32)
        * np.float32(0.01 if name.startswith("gate") else 0.4)
        for number, (name, shape) in enumerate(shapes.items())
    }
    tensors["gate.bias"] = np.array([4] + [0] * 9, np.float32)

    code = {"value": "X", "scheme": "99TEST", "meaning": "Anything"}
    trunk = {"architecture": "mobilenet_v2", "size": 96, "whole": not spatial, "layout": "torchvision", "stored": False}
    top = {"hidden": 4} if spatial else {"widths": [4], "dropout": 0.5}
    calibration = {"slope": 0.1, "intercept": 3 if spatial else -3, "negative_below": 0.3, "positive_from": 0.7}
    finding = {"name": "lung_opacity", "title": "Anything", "code": code, "screening": False, "derived_from": None}
    finding |= {"wording": {"positive": "Yes.", "negative": "No.", "indeterminate": "Perhaps.", "caveat": None}}
    finding |= {"calibration": calibration | {"prevalence": 0.5, "heed_disagreement": True}}
    description = {
        "format": 1,
        "name": kind,
        "version": "1",
        "preprocessing": {"size": 96, "trim": True, "crop": 0.05, "blur": 0.5, "equalize": 3.0},
        "members": [{"trunks": [trunk], "top": top, "folds": 2, "tuned": False}],
        "findings": [finding | {"member_weights": [1.0], "vote": False}],
        "measures": [{"name": "extent", "title": "Extent", "code": code, "finding": "lung_opacity", "maximum": 8}]
        * spatial,
        "gate": {"frontal_from": 0.5, "novelty_below": 1000.0},
        "population": {"minimum_age": 18, "minimum_side": 128},
        "int8": False,
        "self_test": SELF_TESTS[kind],
        "provenance": {},
    }
    folder.mkdir(exist_ok=True)
    (folder / "model.json").write_text(json.dumps(description))
    save_file(tensors, folder / "weights.safetensors")
    return folder
