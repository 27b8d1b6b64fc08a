"""What goes with a frame, and what comes back."""

import enum
import math
from typing import Any

import msgspec

from .camera import MAX_DELAY
from .errors import FrameError

MAX_STREAM_NAME = 128

Points = list[list[float]]  # each is metres ahead of the camera, and metres to its left


class Status(str, enum.Enum):
    OK = "ok"
    LIMITED = "limited"
    UNFAMILIAR = "unfamiliar"
    HELD = "held"
    FAULT = "fault"

    def __str__(self) -> str:
        return self.value


class FrameInfo(msgspec.Struct, frozen=True):
    """Times are on the sender's clock. Only `age` crosses clocks, so the two need not agree."""

    stream: str | None  # None: a frame on its own, with no history
    frame_id: int
    captured_at: float
    age: float = 0.0  # seconds from capture to the hand-over
    speed: float | None = None
    delay: float | None = None  # s of dead time, in place of the vehicle's

    def __post_init__(self) -> None:
        if self.stream is not None and len(self.stream) > MAX_STREAM_NAME:
            raise FrameError(f"A stream's name may have at most {MAX_STREAM_NAME} characters.")
        if not math.isfinite(self.captured_at + self.age):
            raise FrameError("captured_at and age must be finite numbers of seconds.")
        if self.delay is not None and not 0 <= self.delay <= MAX_DELAY:
            raise FrameError(f"delay must be from 0 to {MAX_DELAY:g} s.")

    def after(self, seconds: float) -> "FrameInfo":
        return FrameInfo(
            self.stream, self.frame_id, self.captured_at, self.age + seconds, self.speed, self.delay
        )


class Command(msgspec.Struct, frozen=True):
    """One steering command. Positive is left. On a fault the four numbers are None."""

    curvature: float | None  # 1/m
    road_wheel_angle: float | None  # rad
    steering_wheel_angle: float | None  # rad
    steering: float | None  # in the vehicle's own units and sign, as in its logs
    frame_id: int
    captured_at: float
    status: Status
    reason: str
    usable: bool
    novelty: float | None  # of this frame; above 1, it is unlike the training data
    take_over: bool = False  # the driver should take the wheel, and `reason` says why
    extras: dict[str, Any] | None = None  # any further outputs that the manifest names
    path: Points | None = None  # the road ahead in this frame, if the network predicts it
    safe_speed: float | None = None  # m/s at which the road ahead stays within the limits

    def __post_init__(self) -> None:
        if self.status in (Status.UNFAMILIAR, Status.FAULT):  # whoever made or recorded it
            msgspec.structs.force_setattr(self, "take_over", True)

    @classmethod
    def fault(cls, reason: str, info: FrameInfo) -> "Command":
        numbers = None, None, None, None
        return cls(*numbers, info.frame_id, info.captured_at, Status.FAULT, reason, False, None)

    @property
    def fresh(self) -> bool:
        """Whether it is the model's answer to this very frame."""
        return self.usable and self.status is not Status.HELD
