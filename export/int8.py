"""The int8 variant, as standard QuantizeLinear and DequantizeLinear nodes."""

import logging
from pathlib import Path

import numpy as np
import onnx

from ..runtime.arrays import Pixels
from ..runtime.parity import worst_strain
from .gate import BulkEngine

CALIBRATION_VIEWS = 768  # a third set the ranges, and the rest choose among the attempts
# Views per batch, and whether a range is the batches' mean or their extreme. Clipping rare
# activations buys finer steps for the common ones, at the risk of a large error.
_RANGINGS = ((16, False), (64, True), (32, True))
# Shares of the layers, from the front, to leave in float: later layers amplify their rounding.
_FLOAT_SHARES = (0.3, 0.55, 0.8)
_COMFORTABLE_STRAIN, _SAFE_STRAIN, _HOPELESS_STRAIN = 0.6, 0.8, 2.0
_NORMALISING = "network.local_contrast."  # in the names of its matrices
WEIGHTED = ["Conv", "Gemm", "MatMul"]


class _Batches:
    """What ONNX Runtime's calibrator reads."""

    def __init__(self, views: Pixels, size: int) -> None:
        self._batches = iter(np.array_split(views, max(1, len(views) // size)))

    def get_next(self) -> dict[str, Pixels] | None:
        return next(({"image": batch} for batch in self._batches), None)


def inner_nodes(graph: onnx.GraphProto) -> set[int]:
    """The places of the nodes that may lose precision: those that lead to a weighted layer.

    The rest give the outputs, or are products that only normalise the image.
    """
    inner, needed = set(), set[str]()
    for index, node in reversed(list(enumerate(graph.node))):
        if needed.intersection(node.output):
            inner.add(index)
        if index in inner or node.op_type in WEIGHTED:
            needed.update(node.input)
        if any(_NORMALISING in name for name in node.input):
            inner.discard(index)
    return inner


def _layers_to_quantise(source: Path) -> list[str]:
    """Not the last, nor depthwise ones: they do little work, and rounding harms them most."""
    graph = onnx.load(source).graph
    inner = inner_nodes(graph)
    shapes = {weights.name: weights.dims for weights in graph.initializer}
    layers = [
        node for index, node in enumerate(graph.node) if index in inner and node.op_type in WEIGHTED
    ]
    return [
        node.name
        for node in layers
        if node.input[1] in shapes and (node.op_type != "Conv" or shapes[node.input[1]][1] > 1)
    ]


def write_int8(
    source: Path,
    target: Path,
    calibration: Pixels,
    *,
    symmetric: bool = False,
    trained: bool = True,
) -> None:
    """While the best so far is near the gate's bounds, tries other ranges, then fewer layers.

    Writes nothing for a network with no layer to quantise. TensorRT takes only `symmetric` ranges,
    which waste a bit wherever activations are never negative.
    """
    layers = _layers_to_quantise(source)
    if len(layers) < 2:
        return
    if not trained:  # random weights have no accuracy to keep
        _quantise(source, target, layers, _Batches(calibration, len(calibration)), False, symmetric)
        return
    ranging, judging = np.split(calibration, [len(calibration) // 3])
    reference = BulkEngine(source, "float32").infer(judging)
    attempt, least = target.with_name(f"attempt.{target.name}"), float("inf")

    def try_with(float_layers: int, batch_size: int, clipped: bool) -> None:
        nonlocal least
        batches = _Batches(ranging, batch_size)
        _quantise(source, attempt, layers[float_layers:], batches, clipped, symmetric)
        strain = worst_strain(BulkEngine(attempt, "int8").infer(judging), reference)
        if strain < least:
            least = strain
            attempt.replace(target)

    try_with(0, *_RANGINGS[0])
    for way in _RANGINGS:
        if _COMFORTABLE_STRAIN < least < _HOPELESS_STRAIN:
            try_with(1, *way)
    for share in _FLOAT_SHARES:
        if least > _SAFE_STRAIN:
            try_with(int(share * len(layers)), *_RANGINGS[0])
    attempt.unlink(missing_ok=True)


def _quantise(
    source: Path, target: Path, layers: list[str], batches: _Batches, clipped: bool, symmetric: bool
) -> None:
    from onnxruntime import quantization  # here, after the runtime has turned its usage reports off

    logging.disable(logging.WARNING)  # it advises, on the root logger, a step that export has done
    try:
        quantization.quantize_static(
            source,
            target,
            batches,
            op_types_to_quantize=WEIGHTED,
            nodes_to_quantize=layers,
            per_channel=True,
            activation_type=quantization.QuantType.QInt8
            if symmetric
            else quantization.QuantType.QUInt8,
            extra_options={
                "OpTypesToExcludeOutputQuantization": WEIGHTED,
                "ActivationSymmetric": symmetric,
                "QuantizeBias": False,
                "CalibMovingAverage": clipped,
            },
        )
    finally:
        logging.disable(logging.NOTSET)
