"""The float16 variant, with every type written into the file, as strongly typed TensorRT wants it."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .int8 import WEIGHTED, inner_nodes

# These go on in float16 when it reaches them. Every other operator stays in float32, and so do
# LayerNorm and the sums and powers of other normalisations, which overflow.
_FOLLOWERS = {
    *("Add", "Sub", "Mul", "Concat", "Split", "Slice", "Gather", "Identity"),
    *("Relu", "LeakyRelu", "Clip", "Gelu", "Sigmoid", "HardSigmoid", "HardSwish", "Softmax"),
    *("Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "MaxPool", "AveragePool"),
    "Shape",
}
_HALF, _FULL = TensorProto.FLOAT16, TensorProto.FLOAT
_LARGEST_HALF = float(np.finfo(np.float16).max)


def write_float16(source: Path, target: Path) -> None:
    """The image's normalisation comes before any weights, so it stays in float32, as do the last layers."""
    model = onnx.shape_inference.infer_shapes(onnx.load(source))
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    types = {
        each.name: each.type.tensor_type.elem_type for each in (*graph.value_info, *graph.output)
    }
    types |= {name: tensor.data_type for name, tensor in constants.items()}
    inner = inner_nodes(graph)
    nodes: list[onnx.NodeProto] = []

    def as_type(name: str, wanted: int) -> str:
        if types.get(name) not in (_HALF, _FULL) or types[name] == wanted:
            return name
        converted = f"{name}/{TensorProto.DataType.Name(wanted).lower()}"
        if converted not in types:
            types[converted] = wanted
            if name in constants:
                values = numpy_helper.to_array(constants[name]).clip(-_LARGEST_HALF, _LARGEST_HALF)
                constants[converted] = numpy_helper.from_array(values.astype(np.float16), converted)
            else:
                nodes.append(helper.make_node("Cast", [name], [converted], converted, to=wanted))
        return converted

    for index, node in enumerate(graph.node):
        given = [types.get(name) for name in node.input if name and name not in constants]
        reached = node.op_type in _FOLLOWERS and _HALF in given and _FULL not in given
        half = (reached or node.op_type in WEIGHTED) and index in inner
        node.input[:] = [as_type(name, _HALF if half else _FULL) for name in node.input]
        nodes.append(node)
        if half:
            types |= {name: _HALF for name in node.output if types.get(name) == _FULL}

    used = {name for node in nodes for name in node.input}
    weights = [tensor for name, tensor in constants.items() if name in used]
    typed = helper.make_graph(nodes, graph.name, graph.input, graph.output, weights)
    onnx.save(
        helper.make_model(typed, opset_imports=model.opset_import, ir_version=model.ir_version),
        target,
    )
