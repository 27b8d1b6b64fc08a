"""What the client and the service say to each other."""

import math

import msgspec
import numpy as np

from ..runtime.arrays import Pixels
from ..runtime.camera import VIEW_SHAPE
from ..runtime.command import Command, FrameInfo
from ..runtime.driver import Deployment
from ..runtime.errors import FrameError

MODEL_NAME = "steering"
MODEL_PATH = "/v1/model"
READY_PATH = "/v1/ready"
STEER_PATH = "/v1/steer"
BATCH_PATH = "/v1/steer/batch"
TRAINING_VIEW_PATH = "/v1/training-view"
GRPC_SERVICE, DESCRIBE_CALL, STEER_CALL = "steerline.Steering", "Describe", "Steer"
MSGPACK = "application/msgpack"
TOKEN_VARIABLE = "STEERLINE_TOKEN"
TRANSPORTS = ("local", "rest", "grpc")  # fastest first

MAX_BATCH = 256
MAX_MESSAGE_BYTES = 8 << 20  # on every transport; a raw 1920×1200 frame fits


class Description(Deployment, frozen=True, kw_only=True):
    """What a service runs, and its other doors."""

    name: str = MODEL_NAME
    instance: str = ""  # new at each start
    grpc_port: int = 0
    local_socket: str = ""  # a name in its owner's folder of sockets


class BatchRequest(msgspec.Struct, frozen=True):
    client: str  # streams are private to the client that names them
    identity: str  # of the deployment that the views were cropped for
    realtime: bool  # false on a simulator's clock
    frames: list[FrameInfo]
    views: memoryview  # uint8 [N,48,160,3], RGB
    bundle_format: int = 1  # the newest that the client reads

    def pixels(self) -> Pixels:
        shape = (len(self.frames), *VIEW_SHAPE)
        if self.views.nbytes != math.prod(shape):
            raise FrameError("Send one 48×160×3 view for each frame.")
        return np.frombuffer(self.views, np.uint8).reshape(shape)


class BatchReply(msgspec.Struct, frozen=True):
    commands: list[Command] = []  # none if the views do not suit what is deployed now
    stage_seconds: dict[str, float] = {}
    deployment: Description | None = None  # only where the request named another
    error: str = ""


class Hello(msgspec.Struct, frozen=True):
    """Opens a local connection. The reply carries the deployment."""

    token: str


class Refusal(msgspec.Struct, frozen=True):
    error: str


decode_request = msgspec.msgpack.Decoder(BatchRequest).decode
decode_reply = msgspec.msgpack.Decoder(BatchReply).decode
encode = msgspec.msgpack.Encoder().encode
