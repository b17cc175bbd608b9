"""Look inside a converted network."""

from collections.abc import Iterable, Sequence

import numpy as np
import openvino
from openvino import opset13 as ops


def probed(
    network: openvino.Model, places: Sequence[openvino.Output], pictures: Iterable[np.ndarray]
) -> list[tuple[np.ndarray, ...]]:
    """For each prepared picture, the value at each place, in float32."""
    probe = openvino.Model([ops.result(place) for place in places], network.get_parameters()).clone()
    run = openvino.Core().compile_model(probe, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return [run(picture[None, ..., None]).to_tuple() for picture in pictures]
