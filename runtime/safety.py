"""The rules between a model's output and a command. No I/O; time comes in as an argument."""

import enum
import math
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import msgspec

from . import units
from .arrays import Pixels
from .camera import Vehicle
from .command import Command, FrameInfo, Points, Status
from .follower import Aim, Follower, Following
from .frame_checks import PictureWatch, Timeline, lateness
from .limits import LIMIT_NAMES, Limits, cornering_speed, limit_curvature, speed_objection
from .pacing import FRAME_RATE, OVERDUE, Usual

PAUSE = 0.25  # s between frames
UNFAMILIAR_AFTER = 0.3  # s by which novel frames must outweigh the others
UNFAMILIAR_MEMORY = 1.0  # s at which that balance stops, so that the status clears soon
MAX_STREAMS = 4096
NOT_FINITE = "the model's output is not finite"
UNFAMILIAR = "the scene is unlike the training data"
KEPT_FROM_PATH = "is keeping the car from its path"


class State(enum.Enum):
    """Only the model's answer to a sound frame leads to STEERING, and it does so from any state.

    STEERING ── no answer ──▶ HOLDING ── the hold runs out ──▶ FAULT
    """

    STEERING = enum.auto()
    HOLDING = enum.auto()
    FAULT = enum.auto()  # also before the first answer


@dataclass(slots=True)
class _Wheel:
    """Where the commands have left the wheel. It outlasts a fault, so the jerk limit does too."""

    curvature: float
    answered_at: float  # when the latest answer was given
    latest_frame: float  # when that was captured, with or without an answer
    safe_speed: float | None
    kept_by: str = ""  # the limit that is keeping the car from its path

    def set_back(self, seconds: float) -> None:
        self.answered_at -= seconds
        self.latest_frame -= seconds


class Stream:
    """One camera's state."""

    def __init__(
        self, vehicle: Vehicle, limits: Limits, following: Following | None = None
    ) -> None:
        self._follower: Follower | None = None
        self.fit(vehicle, limits, following)
        self.state = State.FAULT
        self.period = Usual()  # s between two answered frames in a row
        self._timeline, self._picture = Timeline(), PictureWatch()
        self._wheel: _Wheel | None = None
        self._novel_for: float | None = None  # s; None until the model gives such a score

    def fit(self, vehicle: Vehicle, limits: Limits, following: Following | None) -> None:
        """To a new model. The stream keeps its history, and the follower too if nothing of its changed."""
        self._vehicle, self.limits, old = vehicle, limits, self._follower
        if old is None or (old.vehicle, old.following) != (vehicle, following):
            self._follower = None if following is None else Follower(vehicle, following)

    def objection(self, view: Pixels, info: FrameInfo, now: float | None = None) -> str:
        """Why this frame must not be steered on, or "" if it may be. `now` is our own real time."""
        if objection := self._timeline.clock_objection(info, now) or lateness(info, self.limits):
            return objection
        set_back = self._timeline.admit(info.captured_at)
        if set_back is None:
            return "the frame is repeated or out of order"
        if set_back and self._wheel:
            self._wheel.set_back(set_back)
        picture = self._picture.objection(view, info, self.limits)
        return speed_objection(info.speed) or picture

    def steer(
        self,
        curvature: float,
        info: FrameInfo,
        novelty: float | None = None,
        extras: dict[str, Any] | None = None,
        path: Points | None = None,
    ) -> Command:
        """The command for the model's answer to a frame that met no objection."""
        if late := lateness(info, self.limits):  # a frame goes on ageing while the model runs
            return self.miss(late, info)
        if follower := self._follower:
            aim = follower.aim(curvature, path, info, self.limits)
        else:
            aim = Aim(curvature, cornering_speed(curvature, self.limits))
        command = self._limited(aim, info, novelty, extras, path)
        if follower and command.fresh and follower.commanded(command.curvature or 0.0, aim):
            return self._kept_from_path(command, limit_named_in(command.reason))
        return command

    def relay(self, command: Command, info: FrameInfo) -> Command:
        """A service's command, checked again where the car gets it. It has been followed already."""
        if command.curvature is None or not command.fresh:
            return self.miss(_without_doubts(command.reason), info)
        if late := lateness(info, self.limits):
            return self.miss(late, info)
        aim = Aim(command.curvature, command.safe_speed)
        own = self._limited(aim, info, command.novelty, command.extras, command.path)
        if not own.fresh:
            return own
        agrees = own.curvature == command.curvature and not own.take_over
        if command.reason.endswith(KEPT_FROM_PATH):
            own = self._kept_from_path(own, limit_named_in(command.reason))
        return command if agrees else own

    def _kept_from_path(self, command: Command, limit: str) -> Command:
        assert self._wheel is not None
        self._wheel.kept_by = limit
        return msgspec.structs.replace(command, take_over=True, reason=self._with_doubts(""))

    def _limited(
        self,
        aim: Aim,
        info: FrameInfo,
        novelty: float | None,
        extras: dict[str, Any] | None,
        path: Points | None,
    ) -> Command:
        if not math.isfinite(aim.curvature):
            return self.miss(NOT_FINITE, info)
        previous, elapsed = None, 0.0
        if self._wheel:
            previous, elapsed = self._wheel.curvature, self._turning_time(self._wheel, info)
            if self.state is State.STEERING:
                self._learn_period(info.captured_at - self._wheel.latest_frame)
        curvature, limit = limit_curvature(
            aim.curvature, previous, elapsed, info.speed, self.limits
        )
        self.state = State.STEERING
        self._wheel = wheel = _Wheel(
            curvature, info.captured_at + info.age, info.captured_at, aim.safe_speed
        )
        self._weigh_novelty(novelty, elapsed, alone=info.stream is None)
        status, reason = (Status.LIMITED, f"{limit} limit") if limit else (Status.OK, "")
        if self._unfamiliar:
            status = Status.UNFAMILIAR
        return self._command(wheel, info, status, reason, novelty, extras, path)

    def miss(self, reason: str, info: FrameInfo) -> Command:
        """The command for a frame that gave no answer: the last one for a moment, then none."""
        wheel, now = self._wheel, info.captured_at + info.age
        speed = info.speed if info.speed is not None and math.isfinite(info.speed) else None
        if (
            wheel is None
            or self.state is State.FAULT
            or not -self.limits.max_frame_age <= now - wheel.answered_at <= self.limits.hold_time
            or speed_objection(speed)  # the limits would leave a zero that looks like a command
        ):
            return self.fail(reason, info)
        self.state = State.HOLDING
        wheel.curvature, _ = limit_curvature(wheel.curvature, None, 0.0, speed, self.limits)
        wheel.latest_frame = max(wheel.latest_frame, min(info.captured_at, now))
        return self._command(wheel, info, Status.HELD, reason)

    def fail(self, reason: str, info: FrameInfo) -> Command:
        """No command, at once."""
        self.state = State.FAULT
        return Command.fault(reason, info)

    def _turning_time(self, wheel: _Wheel, info: FrameInfo) -> float:
        """One frame's. The wheel stood still through any longer gap, and may not make up for it."""
        gap, period = max(0.0, info.captured_at - wheel.latest_frame), self.period.value
        if period is None:
            unbroken = self.state is not State.FAULT and gap <= self.limits.max_frame_age
            return gap if unbroken else min(gap, 1 / FRAME_RATE)
        return gap if gap <= OVERDUE * period else period

    def _learn_period(self, gap: float) -> None:
        """A camera that has been quicker does not become a slow one by pausing again and again."""
        usual = self.period.value
        if gap > 0 and not (usual is not None and usual <= PAUSE < gap):
            self.period.add(gap)

    def _weigh_novelty(self, novelty: float | None, elapsed: float, *, alone: bool) -> None:
        novel = novelty is None or novelty > 1
        if self._novel_for is not None:
            step = min(elapsed, self.limits.max_frame_age)  # a pause is no evidence
            balance = self._novel_for + (step if novel else -step)
            self._novel_for = min(max(balance, 0.0), UNFAMILIAR_MEMORY)
        elif novelty is not None:
            self._novel_for = UNFAMILIAR_AFTER if novel and alone else 0.0

    @property
    def _unfamiliar(self) -> bool:
        return self._novel_for is not None and self._novel_for >= UNFAMILIAR_AFTER

    def _with_doubts(self, reason: str) -> str:
        """Those that ask for a take-over outlast a hold."""
        kept_by = self._wheel.kept_by if self._wheel else ""
        if not (kept_by or self._unfamiliar):
            return reason
        kept = f"{kept_by} limit {KEPT_FROM_PATH}" if kept_by else ""
        return "; ".join(filter(None, (UNFAMILIAR if self._unfamiliar else "", reason, kept)))

    def _command(
        self,
        wheel: _Wheel,
        info: FrameInfo,
        status: Status,
        reason: str,
        novelty: float | None = None,
        extras: dict[str, Any] | None = None,
        path: Points | None = None,
    ) -> Command:
        curvature = wheel.curvature
        angle = self._vehicle.road_wheel_angle(curvature)
        return Command(
            curvature=curvature,
            road_wheel_angle=angle,
            steering_wheel_angle=angle * self._vehicle.steering_ratio,
            steering=units.to_steering(self._vehicle, curvature, info.speed),
            frame_id=info.frame_id,
            captured_at=info.captured_at,
            status=status,
            reason=self._with_doubts(reason),
            usable=True,
            novelty=novelty,
            take_over=self._unfamiliar or bool(wheel.kept_by),
            extras=extras,
            path=path,
            safe_speed=wheel.safe_speed,
        )


def limit_named_in(reason: str) -> str:
    """Or "" if no limit applied to that command."""
    return next((name for name in LIMIT_NAMES if f"{name} limit" in reason), "") if reason else ""


def _without_doubts(reason: str) -> str:
    reason = reason.removeprefix(f"{UNFAMILIAR}; ")
    return reason.rpartition("; ")[0] if reason.endswith(KEPT_FROM_PATH) else reason


class Streams:
    """Streams by name. Past `MAX_STREAMS`, the one that has been silent longest is forgotten."""

    def __init__(
        self, vehicle: Vehicle, limits: Limits, following: Following | None = None
    ) -> None:
        self._by_recency: OrderedDict[tuple[str, str], Stream] = OrderedDict()
        self.fit(vehicle, limits, following)

    def fit(self, vehicle: Vehicle, limits: Limits, following: Following | None) -> None:
        self._fitting = vehicle, limits, following
        for stream in self._by_recency.values():
            stream.fit(*self._fitting)

    def get(self, stream: str | None, client: str = "") -> Stream:
        if stream is None:
            return Stream(*self._fitting)
        name = (client, stream)
        if name in self._by_recency:
            self._by_recency.move_to_end(name)
        else:
            if len(self._by_recency) == MAX_STREAMS:
                self._by_recency.popitem(last=False)
            self._by_recency[name] = Stream(*self._fitting)
        return self._by_recency[name]
