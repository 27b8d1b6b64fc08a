"""gRPC, in the Open Inference Protocol. Calls are unary: a stream costs a thread hop in Python."""

import itertools
from typing import Any

import grpc
import msgspec
import numpy as np

from ...runtime.arrays import Pixels
from ...runtime.command import Command, FrameInfo, Status
from ...runtime.errors import FrameError
from ...runtime.safety import fault
from .. import grpc_schema as schema
from .. import wire
from .base import Address, RefusedError, authority, time_left

_OPTIONS = (
    ("grpc.enable_http_proxy", 0),  # frames go to the service, whatever $http_proxy says
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.enable_retries", 0),  # a frame sent again is a stale one
    ("grpc.use_local_subchannel_pool", 1),  # or a new channel would inherit the old one's back-off
)
_OUTPUTS = ("curvature", "road_wheel_angle", "steering_wheel_angle", "status", "reason")
_STAGES = ("inference", "safety")


class GrpcTransport:
    name = "grpc"

    def __init__(self, address: Address, port: int) -> None:
        self._target = authority(address.host, port)
        self._metadata = (("authorization", f"Bearer {address.token}"),) if address.token else ()
        self._credentials = None
        if address.encrypted:
            trusted = address.trusted.read_bytes() if address.trusted else None
            self._credentials = grpc.ssl_channel_credentials(trusted)
        self._channel: Any = None
        self._stubs: dict[str, Any] = {}

    def describe(self, expires: float) -> wire.Description:
        request = schema.MESSAGES["ModelConfigRequest"](name=wire.MODEL_NAME)
        parameters = self._call("ModelConfig", request, expires).config.parameters
        return msgspec.json.decode(parameters["deployment"].string_value, type=wire.Description)

    def exchange(self, request: wire.BatchRequest, expires: float) -> wire.BatchReply:
        views, commands, stages = request.pixels(), list[Command](), dict[str, float]()
        deployment = None
        # A tensor has no gaps, so frames with and without a speed go apart.
        for _, group in itertools.groupby(request.frames, lambda info: info.speed is None):
            infos = list(group)
            message = _infer_request(request, views[len(commands) :][: len(infos)], infos)
            response = self._call("ModelInfer", message, expires)
            said = schema.read_parameters(response.parameters, ("deployment", *_STAGES))
            if "deployment" in said:
                deployment = msgspec.json.decode(said.pop("deployment"), type=wire.Description)
            if not response.outputs:
                return wire.BatchReply(deployment=deployment)
            commands += _commands(response, message.id, infos)
            stages = {name: stages.get(name, 0.0) + spent for name, spent in said.items()}
        return wire.BatchReply(commands, stages, deployment)

    def _call(self, name: str, request: Any, expires: float) -> Any:
        if self._channel is None:
            self._open()
        try:
            return self._stubs[name](request, time_left(expires), self._metadata)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                raise TimeoutError("timed out") from None
            if error.code() == grpc.StatusCode.UNAVAILABLE:
                self.close()
                raise ConnectionError(error.details().rpartition("error: ")[2]) from None
            raise RefusedError(error.details()) from None

    def _open(self) -> None:
        if self._credentials is None:
            self._channel = grpc.insecure_channel(self._target, _OPTIONS)
        else:
            self._channel = grpc.secure_channel(self._target, self._credentials, _OPTIONS)
        for name in ("ModelConfig", "ModelInfer"):
            self._stubs[name] = self._channel.unary_unary(
                f"/{schema.SERVICE}/{name}",
                schema.MESSAGES[f"{name}Request"].SerializeToString,
                schema.MESSAGES[f"{name}Response"].FromString,
            )

    def close(self) -> None:
        if self._channel is not None:
            self._channel.close()
            self._channel = None


def _infer_request(request: wire.BatchRequest, views: Pixels, infos: list[FrameInfo]) -> Any:
    inputs = {
        "image": views,
        "stream": np.array([info.stream for info in infos], object),
        "frame_id": np.array([info.frame_id for info in infos], np.int64),
        "captured_at": np.array([info.captured_at for info in infos], np.float64),
        "age": np.array([info.age for info in infos], np.float64),
    }
    if infos[0].speed is not None:
        inputs["speed"] = np.array([info.speed for info in infos], np.float64)
    message = schema.MESSAGES["ModelInferRequest"](
        model_name=wire.MODEL_NAME, id=str(infos[0].frame_id)
    )
    schema.write_tensors(inputs, message.inputs, message.raw_input_contents)
    parameters: dict[str, bool | str | float] = {
        "client": request.client,
        "identity": request.identity,
        "simulated": not request.realtime,
        "faults_as_status": True,
    }
    schema.write_parameters(parameters, message.parameters)
    return message


def _commands(response: Any, request_id: str, infos: list[FrameInfo]) -> list[Command]:
    try:
        if response.id != request_id:
            raise ValueError
        outputs = schema.read_tensors(response.outputs, response.raw_output_contents)
        rows = zip(infos, *(outputs[name].tolist() for name in _OUTPUTS), strict=True)
        return [
            fault(reason, info)
            if status == Status.FAULT
            else Command(
                curvature,
                angle,
                wheel,
                info.frame_id,
                info.captured_at,
                Status(status),
                reason,
                True,
            )
            for info, curvature, angle, wheel, status, reason in rows
        ]
    except (FrameError, KeyError, ValueError):
        raise msgspec.DecodeError("its tensors do not answer the request") from None
