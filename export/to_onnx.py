"""PyTorch to one self-contained ONNX file."""

import logging
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch

from ..runtime.camera import VIEW_SHAPE
from ..train.models import SteeringNetwork

# The newest that TensorRT 10.3 (JetPack 6) reads, so that a newer PyTorch changes nothing.
OPSET = 20
IR_VERSION = 9


def write_onnx(network: SteeringNetwork, path: Path) -> None:
    for chatty in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch's notes to itself
        program = torch.onnx.export(
            network.eval(),
            (torch.zeros(2, *VIEW_SHAPE, dtype=torch.uint8),),
            input_names=["image"],
            output_names=["curvature"],
            dynamic_shapes=({0: "N"},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The exporter's notes hold stack traces, with the paths of the machine that ran it.
    values = (*graph.input, *graph.output, *graph.value_info, *graph.initializer)
    parts: list[Any] = [model, graph, *graph.node, *values]
    for part in parts:
        part.ClearField("metadata_props")
    model.ir_version = IR_VERSION
    onnx.save(model, path)
