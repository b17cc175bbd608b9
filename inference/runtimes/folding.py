"""Cheaper ways to compute the same outputs. Each rewrite leaves alone whatever is not built as it expects."""

import numpy as np
import openvino
from openvino import opset13 as ops

from inference.runtimes.probing import probed


def fold(network: openvino.Model) -> None:
    for node in network.get_ordered_ops():
        if node.get_type_name() == "Convolution" and node.get_input_shape(1)[1] == 3:
            _fold_colour(network, node)
        elif _lineage(node, 3) == ["MaxPool", "Pad", "Relu"]:
            _fold_padding(network, node)
        elif _lineage(node, 4) == ["MatMul", "Add", "Reshape", "MatMul"]:
            _fold_projection(network, node)


def _fold_colour(network: openvino.Model, stem: openvino.Node) -> None:
    """ImageNet networks expect colour. Their first convolution can take the gray picture, at a third of the cost."""
    before = _source(stem)
    padding, shift = (before, _source(before)) if before.get_type_name() == "Pad" else (None, before)
    if _lineage(shift, 2) != ["Add", "Convolution"] or list(_source(shift).get_input_shape(1)) != [3, 1, 1, 1]:
        return
    to_colour = _source(shift)
    # What the stem gives for a black picture need not be one number a channel: its padding is not shifted.
    weights, gains, black = _for_black(network, stem.input_value(1), to_colour.input_value(1), stem.output(0))
    gray = to_colour.input_value(0)
    if padding:  # not with zeros proper, which OpenVINO would move into the convolution, where they cost far more
        gray = ops.pad(gray, padding.input_value(1), padding.input_value(2), "constant", np.float32(1e-20))
    elif (black == black[..., :1, :1]).all():  # an unpadded stem's is, and then it is a mere bias
        black = black[..., :1, :1].copy()
    folded = ops.convolution(gray, np.einsum("ocyx,c->oyx", weights, gains.ravel())[:, None], **stem.get_attributes())
    stem.output(0).replace(ops.add(folded, black).output(0))


def _fold_padding(network: openvino.Model, pool: openvino.Node) -> None:
    """After a ReLU, zeros around the grid change no maximum."""
    padding, form = _source(pool), pool.get_attributes()
    before, after = _for_black(network, padding.input_value(1), padding.input_value(2))
    if form["auto_pad"] == "valid":
        folded = ops.max_pool(
            padding.input_value(0), form["strides"], form["dilations"], before[2:], after[2:], form["kernel"]
        )
        pool.output(0).replace(folded.output(0))


def _fold_projection(network: openvino.Model, second: openvino.Node) -> None:
    """Two matrices with only a bias between them are one."""
    bias, first = _source(second), _source(_source(_source(second)))
    if any(one.get_attributes() != {"transpose_a": False, "transpose_b": True} for one in (first, second)):
        return
    inner, shift, outer = _for_black(network, first.input_value(1), bias.input_value(1), second.input_value(1))
    product = ops.matmul(first.input_value(0), outer @ inner, False, True)
    folded = ops.reshape(ops.add(product, outer @ shift.ravel()), list(second.get_output_shape(0)), False)
    second.output(0).replace(folded.output(0))


def _for_black(network: openvino.Model, *places: openvino.Output) -> tuple[np.ndarray, ...]:
    return probed(network, places, [np.zeros(list(network.input().shape)[1:3], np.float32)])[0]


def _source(node: openvino.Node) -> openvino.Node:
    return node.input_value(0).get_node()


def _lineage(node: openvino.Node, length: int) -> list[str]:
    """Its kind, and those of the nodes before it."""
    return [node.get_type_name(), *(_lineage(_source(node), length - 1) if length > 1 and node.inputs() else ())]
