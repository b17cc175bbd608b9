"""Cut a converted network into its trunks, which need nothing of each other, and the head that joins them."""

import math

import openvino
from openvino import opset13 as ops


def split(network: openvino.Model) -> list[openvino.Model]:
    """The trunks, cheapest first, and then the head, whose inputs bear the names of their outputs.

    A network with an output that joins no trunks stays whole.
    """
    network = network.clone()
    nodes = network.get_ordered_ops()
    trunks = _trunks_behind(nodes)
    if any(len(trunks[result.get_instance_id()]) < 2 for result in network.get_results()):
        return [network]
    ends: dict[frozenset[int], list[openvino.Output]] = {its: [] for its in trunks.values() if len(its) == 1}
    joints: list[openvino.Node] = []
    for node in nodes:
        for output in node.outputs() if (its := trunks[node.get_instance_id()]) in ends else ():
            if readers := [
                one for one in output.get_target_inputs() if trunks[one.get_node().get_instance_id()] != its
            ]:
                joint = ops.parameter(output.get_partial_shape(), output.get_element_type())
                for end in (output, joint.output(0)):
                    end.get_tensor().set_names({f"joint{len(joints)}"})
                for reader in readers:
                    reader.replace_source_output(joint.output(0))
                ends[its].append(output)
                joints.append(joint)
    parts = [openvino.Model(outputs, network.get_parameters()) for outputs in ends.values()]
    return [*sorted(parts, key=multiplications), openvino.Model(network.get_results(), joints)]


def multiplications(network: openvino.Model) -> int:
    convolutions = (node for node in network.get_ops() if node.get_type_name() == "Convolution")
    return sum(math.prod([*one.get_input_shape(1), *list(one.get_output_shape(0))[2:]]) for one in convolutions)


def _trunks_behind(nodes: list[openvino.Node]) -> dict[int, frozenset[int]]:
    """Those that each node depends on. One begins at the first convolution that looks at several pixels."""
    trunks: dict[int, frozenset[int]] = {}
    for node in nodes:
        before = frozenset[int]().union(*(trunks[source.node.get_instance_id()] for source in node.input_values()))
        begins = not before and node.get_type_name() == "Convolution" and node.get_input_shape(1)[2] > 1
        trunks[node.get_instance_id()] = frozenset([node.get_instance_id()]) if begins else before
    return trunks
