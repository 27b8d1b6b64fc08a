"""Joining a foreign ONNX graph to the adapters before and after it."""

from typing import Any

import numpy as np
import onnx
import onnx.compose
import onnxscript.optimizer
from onnx import numpy_helper

from .to_onnx import IR_VERSION, OPSET, tidied


def free_batch_size(graph: onnx.GraphProto) -> None:
    """Networks exported for one image flatten to a literal [1, …]; a 0 there keeps any batch size.

    The gate compares batches with single images, so a graph that this spoils is refused.
    """
    constants: dict[str, Any] = {each.name: each for each in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant":
            constants[node.output[0]] = onnx.helper.get_attribute_value(node.attribute[0])
    for index, node in enumerate(graph.node):
        node.name = f"{index}_{node.op_type}"  # the quantiser picks nodes by name
        if (
            node.op_type == "Reshape"
            and node.input[1] in constants
            and node.input[0] not in constants
        ):
            value = constants[node.input[1]]
            shape = np.array(value if isinstance(value, list) else numpy_helper.to_array(value))
            if len(shape) and shape[0] == 1:
                shape[0], node.input[1] = 0, f"{node.name}_shape"
                graph.initializer.append(numpy_helper.from_array(shape, node.input[1]))
                del node.attribute[:]  # allowzero


def joined(
    before: onnx.ModelProto, middle: onnx.ModelProto, after: onnx.ModelProto, takes: str, gives: str
) -> onnx.ModelProto:
    first, second, third = (
        onnx.compose.add_prefix_graph(model.graph, prefix)
        for model, prefix in ((before, "before/"), (middle, "network/"), (after, "after/"))
    )
    link = onnx.helper.make_node
    values_per_image = after.graph.input[0].type.tensor_type.shape.dim[1].dim_value
    flat = numpy_helper.from_array(np.array([-1, values_per_image]), "flat")
    nodes = [
        link("Identity", ["image"], ["before/image"]),
        *first.node,
        link("Identity", ["before/prepared"], [f"network/{takes}"]),
        *second.node,
        link("Reshape", [f"network/{gives}", flat.name], ["after/steering"]),
        *third.node,
        link("Identity", ["after/curvature"], ["curvature"]),
    ]
    weights = [flat, *first.initializer, *second.initializer, *third.initializer]
    graph = onnx.helper.make_graph(
        nodes, "steering", before.graph.input, after.graph.output, weights
    )
    model = onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", OPSET)], ir_version=IR_VERSION
    )
    return tidied(onnxscript.optimizer.optimize(model))
