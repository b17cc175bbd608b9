"""Write a bundle that the node can serve."""

import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from inference.bundle import DEFAULT, DESCRIPTION, GATE, WEIGHTS, Bundle, Description
from inference.ensemble import Ensemble
from inference.networks.assembly import assemble


def save_bundle(description: Description, tensors: dict[str, np.ndarray], out: Path) -> Description:
    """The self-test's expected outputs come from Keras itself, so they check any runtime's conversion too."""
    network = assemble(description, tensors)

    class Eager:
        name, precision = "keras", "f32"

        def __call__(self, pictures: np.ndarray) -> dict[str, np.ndarray]:
            return {name: np.asarray(output) for name, output in network(pictures[..., None]).items()}

    expected = Ensemble(Bundle(out, description, ""), Eager()).phantom_outputs()
    description = description.model_copy(
        update={"self_test": {name: np.round(one, 4).tolist() for name, one in expected.items()}}
    )
    shutil.rmtree(out / GATE, ignore_errors=True)
    if not description.gate:
        (out / GATE).mkdir()
        for name in (DESCRIPTION, WEIGHTS):
            shutil.copyfile(DEFAULT / name, out / GATE / name)
    save_file({name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}, out / WEIGHTS)
    description.save(out)
    return description
