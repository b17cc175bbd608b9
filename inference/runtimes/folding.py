"""ImageNet networks expect colour. Their first convolution can take the gray picture itself, at a third of the cost."""

import numpy as np
import openvino
from openvino import opset13 as ops

from inference.runtimes.probing import probed


def fold_colour(network: openvino.Model) -> None:
    """Changes no output. A first convolution that is fed in any other way is left alone."""
    for stem in network.get_ordered_ops():
        if stem.get_type_name() != "Convolution" or stem.get_input_shape(1)[1] != 3:
            continue
        before = _source(stem)
        padding, shift = (before, _source(before)) if before.get_type_name() == "Pad" else (None, before)
        if shift.get_type_name() != "Add" or not _spreads_gray(to_colour := _source(shift)):
            continue
        # What the stem gives for a black picture is not one number a channel: its padding is not shifted.
        wanted = [stem.input_value(1), to_colour.input_value(1), stem.output(0)]
        [(weights, gains, black)] = probed(network, wanted, [np.zeros(list(network.input().shape)[1:3], np.float32)])
        gray = to_colour.input_value(0)
        if padding:
            gray = ops.pad(gray, padding.input_value(1), padding.input_value(2), "constant")
        folded = ops.convolution(
            gray, np.einsum("ocyx,c->oyx", weights, gains.ravel())[:, None], **stem.get_attributes()
        )
        stem.output(0).replace(ops.add(folded, black).output(0))


def _source(node: openvino.Node) -> openvino.Node:
    return node.input_value(0).get_node()


def _spreads_gray(node: openvino.Node) -> bool:
    return node.get_type_name() == "Convolution" and list(node.get_input_shape(1)) == [3, 1, 1, 1]
