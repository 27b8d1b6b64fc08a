"""The int8 variant, as standard QuantizeLinear and DequantizeLinear nodes."""

import logging
from pathlib import Path

import numpy as np
import onnx

from ..runtime.arrays import Pixels

CALIBRATION_VIEWS = 256
_WEIGHTED = ["Conv", "Gemm", "MatMul"]


class _Batches:
    """What ONNX Runtime's calibrator reads."""

    def __init__(self, views: Pixels) -> None:
        self._batches = iter(np.array_split(views, max(1, len(views) // 16)))

    def get_next(self) -> dict[str, Pixels] | None:
        return next(({"image": batch} for batch in self._batches), None)


def _kept_in_float(model: onnx.ModelProto) -> list[str]:
    """The first and last layers, and depthwise ones: little work, and the most harmed by rounding."""
    layers = [node for node in model.graph.node if node.op_type in _WEIGHTED]
    grouped = [
        node for node in layers if any(a.name == "group" and a.i > 1 for a in node.attribute)
    ]
    return [node.name for node in (layers[0], layers[-1], *grouped)]


def write_int8(source: Path, target: Path, calibration: Pixels) -> None:
    from onnxruntime import quantization  # here, after the runtime has turned its usage reports off

    logging.disable(logging.WARNING)  # it advises, on the root logger, a step that export has done
    try:
        quantization.quantize_static(
            source,
            target,
            _Batches(calibration),
            op_types_to_quantize=_WEIGHTED,
            nodes_to_exclude=_kept_in_float(onnx.load(source)),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"OpTypesToExcludeOutputQuantization": _WEIGHTED, "QuantizeBias": False},
        )
    finally:
        logging.disable(logging.NOTSET)
