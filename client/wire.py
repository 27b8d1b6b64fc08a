"""What the client and the service say to each other."""

import msgspec

from ..runtime.command import Command, FrameInfo

MODEL_NAME = "steering"
MODEL_PATH = "/v1/model"
READY_PATH = "/v1/ready"
STEER_PATH = "/v1/steer"
BATCH_PATH = "/v1/steer/batch"
MSGPACK = "application/msgpack"
TOKEN_VARIABLE = "STEERLINE_TOKEN"

MAX_BATCH = 256


class BatchRequest(msgspec.Struct, frozen=True):
    client: str  # streams are private to the client that names them
    checksum: str  # of the model that the views were cropped for
    realtime: bool  # false on a simulator's clock
    frames: list[FrameInfo]
    views: memoryview  # uint8 [N,48,160,3], RGB


class BatchReply(msgspec.Struct, frozen=True):
    commands: list[Command]
    stage_seconds: dict[str, float]


class Refusal(msgspec.Struct, frozen=True):
    error: str
