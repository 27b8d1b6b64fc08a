"""The model `steering` in the protocol's terms, whichever transport carries them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import Annotated, Any

import msgspec
import numpy as np

from ...client.wire import MAX_BATCH, MODEL_NAME
from ...runtime.arrays import Pixels
from ...runtime.camera import Camera
from ...runtime.command import Command, FrameInfo
from ...runtime.errors import FrameError
from ...runtime.parity import PATH
from ...runtime.preprocess import preprocess
from ..scheduling.core import Core, Job
from .tensors import DTYPES, TEXT, Tensor, datatype_of

VERSION = "1"
PLATFORM = "onnx_onnxv1"
INPUTS = {
    "image": "UINT8",
    "speed": "FP64",
    "captured_at": "FP64",
    "age": "FP64",
    "frame_id": "INT64",
    "stream": TEXT,
}
OUTPUTS = {
    "curvature": "FP32",
    "road_wheel_angle": "FP32",
    "steering_wheel_angle": "FP32",
    "steering": "FP32",
    "novelty": "FP32",
    "safe_speed": "FP32",
    "take_over": "BOOL",
    "status": TEXT,
    "reason": TEXT,
}


class UnknownModelError(FrameError):
    pass


class FaultError(FrameError):
    """A frame gave no command. These clients read numbers, so they must get none."""


class Parameters(msgspec.Struct, frozen=True):
    sequence_id: int | str = 0
    timeout: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] = 0  # µs; 0 is none
    binary_data_output: bool = False
    faults_as_status: bool = False


def check_model(name: str, version: str) -> None:
    if name != MODEL_NAME or version not in ("", VERSION):
        raise UnknownModelError(f"The only model is {MODEL_NAME!r}, version {VERSION}.")


def server_metadata() -> dict[str, Any]:
    extensions = ["binary_tensor_data", "model_configuration", "sequence"]
    return {"name": "steerline", "version": metadata.version("steerline"), "extensions": extensions}


def _outputs(core: Core) -> dict[str, str]:
    named = core.model.description.manifest.outputs
    return OUTPUTS | {output.name: "FP32" for output in named}


def _shape(core: Core, name: str) -> tuple[int, ...]:
    """For one frame."""
    named = {output.name: output.shape for output in core.model.description.manifest.outputs}
    return (-1, -1, 3) if name == "image" else named.get(name, ())


def model_metadata(core: Core) -> dict[str, Any]:
    inputs, outputs = (
        [
            {"name": name, "datatype": kind, "shape": [-1, *_shape(core, name)]}
            for name, kind in side.items()
        ]
        for side in (INPUTS, _outputs(core))
    )
    described = {"name": MODEL_NAME, "versions": [VERSION], "platform": PLATFORM}
    return described | {"inputs": inputs, "outputs": outputs}


def model_config(core: Core) -> dict[str, Any]:
    def configured(tensor: dict[str, Any]) -> dict[str, Any]:
        kind = tensor["datatype"].replace(TEXT, "STRING")
        return {"name": tensor["name"], "data_type": f"TYPE_{kind}", "dims": tensor["shape"]}

    known, deployment = model_metadata(core), msgspec.json.encode(core.model.description).decode()
    return {
        "name": MODEL_NAME,
        "platform": PLATFORM,
        "max_batch_size": 0,  # Triton's way to say that the shapes include the batch
        "input": [
            configured(each) | {"optional": each["name"] != "image"} for each in known["inputs"]
        ],
        "output": list(map(configured, known["outputs"])),
        "parameters": {"deployment": {"string_value": deployment}},
    }


@dataclass(frozen=True)
class Inference:
    """A request that has been admitted, and waits for `run`."""

    core: Core
    job: Job
    images: Pixels
    outputs: Sequence[str]
    parameters: Parameters

    def run(self) -> tuple[dict[str, Tensor], dict[str, str | float]]:
        """The outputs, and the response's parameters."""
        reply = self.core.answer(self.job, self._views)
        said = dict[str, str | float](reply.stage_seconds)
        for index, command in enumerate(reply.commands):
            # Whoever does not read the status must not take a held number for a fresh one.
            told = "status" in self.outputs and (command.usable or self.parameters.faults_as_status)
            if not (command.fresh or told):
                which = f" on image {index}" if len(reply.commands) > 1 else ""
                raise FaultError(f"{command.status}{which}: {command.reason}")
        return {name: self._tensor(name, reply.commands) for name in self.outputs}, said

    def _tensor(self, name: str, commands: Sequence[Command]) -> Tensor:
        if name not in OUTPUTS:
            absent = np.full(_shape(self.core, name), np.nan)
            given = (
                each.path if name == PATH else (each.extras or {}).get(name) for each in commands
            )
            return np.array([absent if each is None else each for each in given], np.float32)
        values = [getattr(command, name) for command in commands]
        text = OUTPUTS[name] == TEXT
        return np.array(list(map(str, values)) if text else values, DTYPES[OUTPUTS[name]])

    def _views(self, camera: Camera) -> Pixels:
        return np.stack([preprocess(image, camera, "rgb") for image in self.images])


def admit(
    core: Core,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    parameters: Parameters,
    transport: str,
) -> Inference:
    offered = _outputs(core)
    for kind, given, known in (("input", inputs, INPUTS), ("output", outputs, offered)):
        for name in given:
            if name not in known:
                raise FrameError(
                    f"There is no {kind} {name[:40]!r}. Choose from: {', '.join(known)}."
                )
    images = inputs.get("image")
    if images is None or images.ndim != 4 or images.shape[3] != 3 or len(images) > MAX_BATCH:
        raise FrameError(
            f"Send image as UINT8 [N, height, width, 3], RGB, with N up to {MAX_BATCH}."
        )
    count, now = len(images), core.clock()
    sequence = str(parameters.sequence_id) if parameters.sequence_id else None
    if sequence and count > 1 and "captured_at" not in inputs:
        raise FrameError("Several images of one sequence need captured_at.")
    streams = _column(inputs, "stream", [sequence] * count)
    ages = _column(inputs, "age", [0.0] * count)
    columns = (
        streams,
        _column(inputs, "frame_id", list(range(count))),
        _column(inputs, "captured_at", [now - age for age in ages]),
        ages,
        _column(inputs, "speed", [None] * count),
    )
    # Several images with no age are offline work, which does not go stale while it waits.
    realtime = count == 1 or "age" in inputs
    job = core.admit(
        list(map(FrameInfo, *columns)),
        transport,
        realtime=realtime,
        timeout=parameters.timeout / 1e6 or math.inf,
    )
    return Inference(core, job, images, list(dict.fromkeys(outputs or offered)), parameters)


def _column(inputs: Mapping[str, Tensor], name: str, default: list[Any]) -> list[Any]:
    if name not in inputs:
        return default
    tensor, wanted = inputs[name], INPUTS[name]
    suits = datatype_of(tensor) == ("FP32" if name in ("speed", "age") else wanted)
    if tensor.size != len(default) or not (suits or datatype_of(tensor) == wanted):
        raise FrameError(f"Send {name} as {wanted}, with one value for each image.")
    return list(tensor.ravel().tolist())
