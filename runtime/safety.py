"""The rules between a model's output and a command. No I/O; time comes in as an argument."""

import math
import zlib
from collections import OrderedDict

import cv2
import msgspec

from .arrays import Pixels
from .camera import Vehicle
from .command import Command, FrameInfo, Status
from .errors import check_positive

BLANK_CONTRAST = 1.0  # grey levels of standard deviation, in every channel
STANDING_SPEED = 0.1  # m/s
MAX_SPEED = 100.0  # m/s
CLOCK_LEAP = 5.0  # s that a sender's clock may gain on ours between two frames
CLOCK_TOLERANCE = 0.005  # s that a capture time may lie in the future
CLOCK_RESTART = 1.0  # s backwards: a new clock, not a late frame
UNFAMILIAR_AFTER = 0.3  # s by which novel frames must outweigh the others
UNFAMILIAR_MEMORY = 1.0  # s at which that balance stops, so that the status clears soon
MAX_STREAMS = 4096
NOT_FINITE = "the model's output is not finite"


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    max_curvature: float = 0.2  # 1/m
    max_lateral_acceleration: float = 3.0  # m/s²
    max_lateral_jerk: float = 5.0  # m/s³
    trained_curvature: float = 0.2  # 1/m; the limit when the speed is unknown
    max_frame_age: float = 0.15  # s
    hold_time: float = 0.12  # s from when a command was given

    def __post_init__(self) -> None:
        check_positive(self, *self.__struct_fields__)

    @classmethod
    def of(cls, vehicle: Vehicle, trained_curvature: float | None = None) -> "Limits":
        """Tyres grip alike at any size, so a smaller car turns tighter, and changes its turn sooner."""
        usual = cls()
        tightest = usual.max_curvature / vehicle.scale
        if vehicle.full_lock is not None:
            tightest = min(tightest, math.tan(vehicle.full_lock) / vehicle.wheelbase)
        return cls(
            max_curvature=tightest,
            max_lateral_jerk=usual.max_lateral_jerk / math.sqrt(vehicle.scale),
            trained_curvature=trained_curvature or tightest,
        )


def limit_curvature(
    wanted: float, previous: float | None, elapsed: float, speed: float | None, limits: Limits
) -> tuple[float, str]:
    """The nearest allowed curvature, and the name of the limit that applied ("" if none)."""
    bound, bound_name = limits.max_curvature, "curvature"
    curvature, applied = wanted, ""
    if speed is None:
        if limits.trained_curvature < bound:
            bound, bound_name = limits.trained_curvature, "trained range"
    elif abs(speed) > STANDING_SPEED:
        squared = speed * speed
        if limits.max_lateral_acceleration / squared < bound:
            bound, bound_name = limits.max_lateral_acceleration / squared, "lateral acceleration"
        if previous is not None:
            step = limits.max_lateral_jerk * elapsed / squared
            if abs(wanted - previous) > step:
                curvature, applied = previous + math.copysign(step, wanted - previous), "jerk"
    if abs(curvature) > bound:
        curvature, applied = math.copysign(bound, curvature), bound_name
    return curvature, applied


def is_blank(view: Pixels) -> bool:
    # In blocks, where a covered lens's sensor noise averages out.
    blocks = cv2.resize(view, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
    return bool(cv2.meanStdDev(blocks)[1].max() < BLANK_CONTRAST)


def fault(reason: str, info: FrameInfo) -> Command:
    return Command(
        None, None, None, None, info.frame_id, info.captured_at, Status.FAULT, reason, False, None
    )


class Stream:
    """One camera's state: steering, then held for a moment when a frame gives nothing, then fault."""

    def __init__(self, vehicle: Vehicle, limits: Limits) -> None:
        self._vehicle = vehicle
        self.limits = limits
        self._newest_capture = -math.inf
        self._stray_capture = -math.inf
        self._clock_lead = math.inf
        self._picture: int | None = None
        self._picture_since = 0.0
        self._curvature: float | None = None
        self._steered_at = -math.inf
        self._commanded_at = -math.inf  # held commands included
        self._novel_for: float | None = None  # s

    def objection(self, view: Pixels, info: FrameInfo, now: float | None = None) -> str:
        """Why this frame must not be steered on, or "" if it may be. `now` is our own real time."""
        if now is not None:
            lead, self._clock_lead = self._clock_lead, info.captured_at + info.age - now
            if self._clock_lead - lead > CLOCK_LEAP:  # it would make every jerk look small
                return "captured_at runs faster than time: give it in seconds"
        if info.age < -CLOCK_TOLERANCE:
            return "captured_at lies in the future: take it from the driver's clock"
        if late := self.lateness(info):
            return late
        if info.captured_at <= self._newest_capture and not self._clock_restarted(info.captured_at):
            return "the frame is repeated or out of order"
        self._stray_capture = -math.inf
        picture = zlib.crc32(view.data)
        standing = info.speed is not None and abs(info.speed) <= STANDING_SPEED
        if picture != self._picture or standing or info.captured_at < self._picture_since:
            self._picture, self._picture_since = picture, info.captured_at
        self._newest_capture = info.captured_at
        if info.speed is not None and not abs(info.speed) <= MAX_SPEED:
            return f"the speed is not a number up to {MAX_SPEED:g} m/s"
        if is_blank(view):
            return "the frame is blank"
        if info.captured_at - self._picture_since > self.limits.max_frame_age:
            return "the camera is frozen"
        return ""

    def lateness(self, info: FrameInfo) -> str:
        late = info.age > self.limits.max_frame_age
        return f"the frame is {info.age * 1000:.0f} ms old" if late else ""

    def _clock_restarted(self, captured_at: float) -> bool:
        """Two frames in order, both far in the past, are on a new clock. One alone is a stray."""
        stray, self._stray_capture = self._stray_capture, captured_at
        behind = self._newest_capture - stray
        if behind < CLOCK_RESTART or not 0 < captured_at - stray < CLOCK_RESTART:
            return False
        self._steered_at -= behind
        self._commanded_at -= behind  # so that the jerk limit carries over
        return True

    def steer(self, curvature: float, info: FrameInfo, novelty: float | None = None) -> Command:
        """The command for the model's answer to a frame that met no objection."""
        if not math.isfinite(curvature):
            return self.miss(NOT_FINITE, info)
        elapsed = max(0.0, info.captured_at - self._commanded_at)
        curvature, limit = limit_curvature(
            curvature, self._curvature, elapsed, info.speed, self.limits
        )
        self._curvature = curvature
        self._steered_at, self._commanded_at = info.captured_at + info.age, info.captured_at
        status, reason = (Status.LIMITED, f"{limit} limit") if limit else (Status.OK, "")
        if self._stays_novel(novelty, elapsed, alone=info.stream is None):
            status = Status.UNFAMILIAR
            reason = "the scene is unlike the training data" + f"; {reason}" * bool(reason)
        return self._command(curvature, info, status, reason, novelty)

    def _stays_novel(self, novelty: float | None, elapsed: float, *, alone: bool) -> bool:
        if novelty is None and self._novel_for is None:  # the model has no such score
            return False
        novel = novelty is None or novelty > 1
        if self._novel_for is None:
            self._novel_for = 0.0
            return novel and alone
        step = min(elapsed, self.limits.max_frame_age)  # a pause is no evidence
        self._novel_for = min(
            max(self._novel_for + (step if novel else -step), 0.0), UNFAMILIAR_MEMORY
        )
        return self._novel_for >= UNFAMILIAR_AFTER

    def miss(self, reason: str, info: FrameInfo) -> Command:
        """The command for a frame that gave no answer."""
        now = info.captured_at + info.age
        recent = -self.limits.max_frame_age <= now - self._steered_at <= self.limits.hold_time
        speed = info.speed if info.speed is not None and math.isfinite(info.speed) else None
        # At an absurd speed the limits would leave a zero that looks like a command.
        if self._curvature is None or not recent or abs(speed or 0) > MAX_SPEED:
            return fault(reason, info)
        self._curvature, _ = limit_curvature(self._curvature, None, 0.0, speed, self.limits)
        # The wheel stood still meanwhile, so the next answer may not make up for the lost time.
        self._commanded_at = max(self._commanded_at, min(info.captured_at, now))
        return self._command(self._curvature, info, Status.HELD, reason)

    def _command(
        self,
        curvature: float,
        info: FrameInfo,
        status: Status,
        reason: str,
        novelty: float | None = None,
    ) -> Command:
        angle = self._vehicle.road_wheel_angle(curvature)
        wheel = angle * self._vehicle.steering_ratio
        gain = self._vehicle.steering_gain
        own = wheel if gain is None else angle * gain + self._vehicle.steering_centre
        return Command(
            curvature,
            angle,
            wheel,
            own,
            info.frame_id,
            info.captured_at,
            status,
            reason,
            True,
            novelty,
        )


class Streams:
    """Streams by name. Past `MAX_STREAMS`, the one that has been silent longest is forgotten."""

    def __init__(self, vehicle: Vehicle, limits: Limits) -> None:
        self._vehicle = vehicle
        self._limits = limits
        self._by_recency: OrderedDict[tuple[str, str], Stream] = OrderedDict()

    def set_limits(self, limits: Limits) -> None:
        """For a new model on the same vehicle. Each stream keeps its history."""
        self._limits = limits
        for stream in self._by_recency.values():
            stream.limits = limits

    def get(self, stream: str | None, client: str = "") -> Stream:
        if stream is None:
            return Stream(self._vehicle, self._limits)
        name = (client, stream)
        if name in self._by_recency:
            self._by_recency.move_to_end(name)
        else:
            if len(self._by_recency) == MAX_STREAMS:
                self._by_recency.popitem(last=False)
            self._by_recency[name] = Stream(self._vehicle, self._limits)
        return self._by_recency[name]
