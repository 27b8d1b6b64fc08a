"""PyTorch to one self-contained ONNX file."""

import logging
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from ..runtime.camera import VIEW_SHAPE
from ..runtime.errors import BundleError
from ..runtime.wording import first_line
from .outputs import WithOutputs
from .rewrites import rewritten

# The newest that TensorRT 10.3 (JetPack 6) reads, so that a newer PyTorch changes nothing.
OPSET = 20
IR_VERSION = 9


def to_onnx(module: nn.Module, sample: Tensor, takes: str, *gives: str) -> onnx.ModelProto:
    """`sample` is a batch of two; the result takes any number."""
    for chatty in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch's notes to itself
        program = torch.onnx.export(
            module.eval(),
            (sample,),
            input_names=[takes],
            output_names=list(gives),
            dynamic_shapes=({0: "N"},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    return tidied(rewritten(program.model))


def tidied(model: onnx.ModelProto) -> onnx.ModelProto:
    """Exporters' notes hold stack traces, with the paths of the machine that ran them."""
    graph = model.graph
    values = (*graph.input, *graph.output, *graph.value_info, *graph.initializer)
    parts: list[Any] = [model, graph, *graph.node, *values]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    model.ir_version = IR_VERSION
    return model


def write_onnx(network: WithOutputs, path: Path) -> None:
    image = torch.zeros(2, *VIEW_SHAPE, dtype=torch.uint8)
    try:
        onnx.save(to_onnx(network, image, "image", *(each.name for each in network.outputs)), path)
    except torch.onnx.OnnxExporterError as problem:
        cause = first_line(problem.__cause__ or problem)
        raise BundleError(
            f"PyTorch cannot export this network to ONNX: {cause}. Choose another --arch."
        ) from None
