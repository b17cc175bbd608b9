"""A network's convolutions in int8. The heads and the gate stay in float."""

import hashlib
from collections.abc import Iterable, Mapping

import numpy as np
import openvino
from openvino import opset13 as ops

from inference.bundle import Preprocessing
from inference.phantom import phantom
from inference.preprocessing import prepare

HEADROOM = 1.25
RANGES = "int8."
"""What their names begin with, among a bundle's weights."""
Ranges = Mapping[str, np.ndarray]
"""The highest value in each input channel of a convolution. Each is named by a digest of that convolution's weights,
since OpenVINO's own names and order change between its releases."""


def measure_ranges(network: openvino.Model, pictures: Iterable[np.ndarray]) -> Ranges:
    """On prepared pictures. A convolution whose input can be negative gets none, and so stays in float."""
    kernels = _kernels(network := network.clone())
    run = _probe(network, [node.input_value(0) for node, _ in kernels.values()])
    highest, signed = {name: np.zeros(1, np.float32) for name in kernels}, set()
    for picture in pictures:
        for name, seen in zip(kernels, run(picture[None, ..., None]).to_tuple(), strict=True):
            highest[name] = np.maximum(highest[name], seen.max(axis=(0, 2, 3)))
            signed |= {name} if seen.min() < 0 else set()
    return {name: one for name, one in highest.items() if one.any() and name not in signed}


def generated_ranges(network: openvino.Model, preprocessing: Preprocessing) -> Ranges:
    """Those of generated chests, with which a bundle of format 2 was measured."""
    pictures = [phantom(opacity=0), phantom(opacity=0.9)[:, ::-1].copy(), 1 - phantom()]
    return measure_ranges(network, (prepare(one, preprocessing)[0] for one in pictures))


def quantized(network: openvino.Model, ranges: Ranges) -> openvino.Model:
    network = network.clone()
    for name, (node, weights) in _kernels(network).items():
        if name not in ranges:
            continue
        highest = ranges[name].reshape(1, -1, 1, 1)
        ceiling = np.float32(HEADROOM) * highest.max(keepdims=True)
        if weights.shape[2:] == (1, 1):
            # These inputs mix channels of very different sizes. Each gets a scale halfway to its own, which the
            # weights take back.
            ceiling = HEADROOM * np.sqrt(highest.clip(highest.max() / 100) * highest.max())
        levels = ops.fake_quantize(node.input_value(0), 0 * ceiling, ceiling, np.float32(0), np.float32(1), 256)
        node.input(0).replace_source_output(levels.output(0))
        weights = weights * ceiling
        # Weights use 7 of their 8 bits: without VNNI, larger products overflow the CPU's 16-bit sums.
        step = np.abs(weights).max(axis=(1, 2, 3), keepdims=True).clip(1e-12) / 63
        whole = ops.constant(_balanced(weights / step).astype(np.int8))
        node.input(1).replace_source_output(ops.multiply(ops.convert(whole, "f32"), step.astype(np.float32)).output(0))
    return network


def _kernels(network: openvino.Model) -> dict[str, tuple[openvino.Node, np.ndarray]]:
    """Each convolution but the first, and its weights, by the name of its range."""
    nodes = [
        node
        for node in network.get_ordered_ops()
        if node.get_type_name() == "Convolution" and node.get_input_shape(1)[1] > 3
    ]
    blank = np.zeros(network.input().shape, np.float32)
    weights = _probe(network, [node.input_value(1) for node in nodes])(blank).to_tuple()
    names = [RANGES + hashlib.sha256(one.tobytes()).hexdigest()[:16] for one in weights]
    return dict(zip(names, zip(nodes, weights, strict=True), strict=True))


def _balanced(weights: np.ndarray) -> np.ndarray:
    """Rounded with each error carried to the next tap. Neighbouring pixels are alike, so the errors cancel."""
    taps = weights.reshape(*weights.shape[:2], -1)
    return np.diff(taps.cumsum(axis=2).round(), axis=2, prepend=0).reshape(weights.shape)


def _probe(network: openvino.Model, places: list[openvino.Output]) -> openvino.CompiledModel:
    """It gives the value at each place, in float32."""
    probe = openvino.Model([ops.result(place) for place in places], network.get_parameters()).clone()
    return openvino.Core().compile_model(probe, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
