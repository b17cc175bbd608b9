"""Writes publisher_reference.json: what timm's own networks compute from the published weights.

uv run --with timm python -m tests.inference.publisher_reference
"""

import json
from pathlib import Path

import numpy as np

FILE = Path(__file__).with_suffix(".json")
# By architecture: its name in timm, and the module at which the stride-16 stage ends.
TIMM = {
    "densenet201": ("densenet201.tv_in1k", "features.transition3.norm"),
    "inception_v3": ("inception_v3.tv_in1k", "Mixed_6e"),
    "resnet50": ("resnet50.tv_in1k", "layer3"),
    "mobilenet_v2": ("mobilenetv2_100.ra_in1k", "blocks.4"),
    "resnet18": ("resnet18.tv_in1k", "layer3"),
    "vgg16": ("vgg16.tv_in1k", "features.29"),
}


def picture():
    y, x = np.mgrid[:224, :224]
    return (0.5 + 0.3 * np.sin(x * y / 900) + 0.2 * np.random.RandomState(0).uniform(-1, 1, x.shape)).astype(np.float32)


def digest(grid):
    """Sixteen random projections: a wrong value in any cell or channel moves them."""
    signs = np.random.RandomState(1).choice((-1.0, 1.0), (16, grid.size))
    return (signs @ grid.ravel() / np.sqrt(grid.size)).round(6).tolist()


def main():
    import timm
    import torch

    reference = {}
    for architecture, (name, cut) in TIMM.items():
        network, grids = timm.create_model(name, pretrained=True).eval(), {}
        network.get_submodule(cut).register_forward_hook(
            lambda _, __, output, grids=grids: grids.update(cut=output.clone())
        )
        mean, deviation = (torch.tensor(network.pretrained_cfg[key]).view(1, 3, 1, 1) for key in ("mean", "std"))
        with torch.no_grad():
            grids["whole"] = network.forward_features((torch.tensor(picture()) - mean) / deviation)
        reference[architecture] = {key: digest(grid[0].permute(1, 2, 0).numpy()) for key, grid in grids.items()}
    FILE.write_text("{\n" + ",\n".join(f'"{name}": {json.dumps(one)}' for name, one in reference.items()) + "\n}\n")


if __name__ == "__main__":
    main()
