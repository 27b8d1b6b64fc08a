"""Wrapping a steering network trained elsewhere, so that it takes our view and gives curvature."""

import math
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
import onnx.version_converter
import torch
from torch import Tensor

from ..runtime.arrays import Outputs, Pixels
from ..runtime.camera import VIEW_SHAPE, Vehicle
from ..runtime.engines.onnx_runtime import library as onnx_runtime
from ..runtime.errors import SettingError
from ..runtime.parity import CURVATURE
from ..sim_bridge.policies import LOOK_AHEAD
from ..train.samples import Samples
from .conventions import Conventions, ToCurvature, ToInput
from .gate import MAX_SHARE_AT_FULL_LOCK, PROBES, share_at_full_lock
from .splice import free_batch_size, joined
from .to_onnx import OPSET, to_onnx

_INPUT_TYPES: dict[int, torch.dtype] = {
    onnx.TensorProto.FLOAT: torch.float32,
    onnx.TensorProto.UINT8: torch.uint8,
}


class ForeignNetwork:
    outputs = (CURVATURE,)
    arc_lengths = (LOOK_AHEAD,)  # not known, so the paper's

    def __init__(self, path: Path, conventions: Conventions, vehicle: Vehicle) -> None:
        self._path = path
        try:
            self._model = model = onnx.inliner.inline_local_functions(onnx.load(path, "protobuf"))
            options = onnx_runtime().SessionOptions()
            options.log_severity_level = 4
            self._session = onnx_runtime().InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except OSError:
            raise
        except Exception as problem:  # protobuf, ONNX and ONNX Runtime share no narrower base class
            raise self._refusal(f"cannot be loaded as ONNX: {problem}", "Export it again") from None
        if custom := {node.domain for node in model.graph.node} - {"", "ai.onnx"}:
            raise self._refusal(
                f"uses operators from {', '.join(custom)}", "Export it with standard ones"
            )
        self._input, self._to_input = self._input_adapter(conventions)
        names = [output.name for output in model.graph.output]
        self._output = conventions.output or (names[0] if len(names) == 1 else "")
        if self._output not in names:
            raise self._refusal(
                f"has the outputs {', '.join(names)}",
                "Name the steering's with --output; --output-index picks among its values",
            )
        self._to_curvature = ToCurvature(conventions, vehicle)
        self._values = self._values_per_image(conventions)

    def _refusal(self, problem: str, cure: str) -> SettingError:
        return SettingError(f"{self._path} {problem}. {cure}.")

    def _values_per_image(self, conventions: Conventions) -> int:
        sample = self._run(np.zeros((1, *VIEW_SHAPE), np.uint8))
        count, index = sample.numel(), conventions.output_index
        gives = f"gives {count} value{'s' * (count != 1)} for one image"
        if sample.dtype != torch.float32:
            raise self._refusal(f"gives {sample.dtype}", "Export it with the steering in float32")
        if conventions.bins and count < 2:
            raise self._refusal(gives, "Leave out --bins")
        if index is None and count != 1 and not conventions.bins:
            raise self._refusal(
                gives,
                "Give the steering's place with --output-index, counting from 0; or --bins, if "
                "they score steerings from -1 to 1",
            )
        if index is not None and not 0 <= index < count:
            cure = f"Give an --output-index from 0 to {count - 1}"
            raise self._refusal(gives, cure if count > 1 else "Leave out --output-index")
        return count

    def _input_adapter(self, conventions: Conventions) -> tuple[str, ToInput]:
        inputs = self._session.get_inputs()
        if len(inputs) != 1:
            raise self._refusal(
                f"has {len(inputs)} inputs", "Export it with the image as its only one"
            )
        name, shape = inputs[0].name, list(inputs[0].shape)
        channels = 1 if conventions.layout == "nchw" else 3
        if len(shape) != 4 or shape[channels] not in (1, 3):
            raise self._refusal(
                f"takes {shape}, which is not {conventions.layout} with 1 or 3 channels",
                "Check --layout",
            )
        if shape[channels] == 1 and conventions.channels != "grey":
            raise self._refusal(f"takes {shape}, with one channel", "Give --channels grey")
        height, width = (side for axis, side in enumerate(shape) if axis not in (0, channels))
        if not (isinstance(height, int) and isinstance(width, int)):
            raise self._refusal(
                f"takes {shape}, of no fixed size", "Export it at the size that it was trained on"
            )
        kind = next(
            each.type.tensor_type.elem_type for each in self._model.graph.input if each.name == name
        )
        if kind not in _INPUT_TYPES or (
            _INPUT_TYPES[kind] == torch.uint8 and conventions.scaling != "0..255"
        ):
            raise self._refusal(
                f"takes {inputs[0].type}",
                "Export it in float32, or for uint8 give --scaling 0..255",
            )
        return name, ToInput(conventions, (height, width), shape[channels], _INPUT_TYPES[kind])

    def _run(self, view: Pixels) -> Tensor:
        given = self._to_input(torch.from_numpy(view)).contiguous().numpy()
        try:
            return torch.from_numpy(self._session.run([self._output], {self._input: given})[0])
        except Exception as problem:
            raise self._refusal(
                f"cannot run on one image: {problem}", "Export it with a batch size of 1 or any"
            ) from None

    @property
    def parameters(self) -> int:
        weights = (
            each
            for each in self._model.graph.initializer
            if each.data_type == onnx.TensorProto.FLOAT
        )
        return sum(math.prod(each.dims) for each in weights)

    def _outputs(self, views: Pixels) -> Tensor:
        return torch.cat([self._run(view[None]).reshape(1, -1) for view in views])

    def predict(self, views: Pixels) -> Outputs:
        """The untouched file's answers, one view at a time: what the wrapped file must match."""
        return {CURVATURE.name: self._to_curvature(self._outputs(views)).numpy()}

    def check_not_stuck(self, samples: Samples) -> None:
        """Every precision agrees on a wheel that never moves, so comparing them would pass it."""
        outputs = self._outputs(samples.plain(PROBES, seed=0)[0])
        curvatures, vehicle = self._to_curvature(outputs).numpy(), samples.road.vehicle
        share = share_at_full_lock(curvatures, vehicle, samples.trained_curvature())
        if share > MAX_SHARE_AT_FULL_LOCK:
            steering = self._to_curvature.steering(outputs)
            raise self._refusal(
                f"fails the gate: it is stuck at full lock in {share:.0%} of the views, with "
                f"outputs from {steering.min():.4g} to {steering.max():.4g}",
                "Give its output for straight ahead as --steering-centre, or check --units, "
                "--full-scale and --scaling",
            )

    def write(self, path: Path) -> None:
        image = torch.zeros(2, *VIEW_SHAPE, dtype=torch.uint8)
        before = to_onnx(self._to_input, image, "image", "prepared")
        after = to_onnx(self._to_curvature, torch.zeros(2, self._values), "steering", "curvature")
        try:
            middle = onnx.version_converter.convert_version(self._model, OPSET)
        except RuntimeError as problem:
            raise self._refusal(
                f"cannot be converted to opset {OPSET}: {problem}", "Export it with that opset"
            ) from None
        free_batch_size(middle.graph)
        onnx.save(joined(before, middle, after, self._input, self._output), path)
