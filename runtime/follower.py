"""From the road that a network sees to the curvature that this car needs. No I/O, and no clock."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from .camera import Vehicle
from .command import FrameInfo, Points
from .errors import SettingError, check_positive
from .limits import HEADROOM, Limits, cornering_speed
from .pacing import FRAME_RATE
from .poses import curvature_to
from .road_ahead import BRAKING, MIN_POINTS, RoadAhead, unrolled
from .wheel_model import Turning, WheelModel

FORGOTTEN_AFTER = 0.5  # s without a path, in which somebody else may have steered
# A limit keeps the car from its path once it has cost this much at the goal, for this long.
SHORTFALL, SHORTFALL_TIME = 0.2, 0.3  # m for a road car, and s
# How a surprise at a lone arc's point turns and bends the road there, for each blend's length.
_TURNING, _BENDING = 0.3, 0.035
_WILDEST = 2.0  # times the curvature limit; one absurd answer would linger in the blend for seconds
_EASING_TIME = 1.0  # s
_LONG_AGO = (-math.inf, 0.0)


class Following(msgspec.Struct, frozen=True, kw_only=True):
    """A bundle keeps these, so that it steers alike under every later version."""

    lengths: tuple[float, ...]  # m along the road to each point. A lone arc meets the second
    look_ahead: float  # m, at least
    look_ahead_time: float  # s
    look_ahead_delays: float  # in dead times; with less, its own commands can make it swing
    blend_time: float  # s in which an earlier path's weight falls to 1/e
    sharpest_bend: float  # 1/m, of the recorded road; such a one may lie just out of sight

    def __post_init__(self) -> None:
        check_positive(self, "look_ahead", "look_ahead_time", "look_ahead_delays", "blend_time")
        steps = zip((0.0, *self.lengths), self.lengths, strict=False)
        if len(self.lengths) < MIN_POINTS or not all(near < far for near, far in steps):
            raise SettingError(f"lengths must be at least {MIN_POINTS} rising distances")

    @classmethod
    def of(
        cls, vehicle: Vehicle, arc_lengths: Sequence[float], sharpest_bend: float = 0.0
    ) -> "Following":
        """For a network that gives the arcs to those distances, which are a road car's."""
        whole_path = len(arc_lengths) > 1
        lengths = arc_lengths if whole_path else [share * arc_lengths[0] for share in (0.5, 1, 2)]
        return cls(
            lengths=tuple(round(length * vehicle.scale, 9) for length in lengths),
            look_ahead=(7.0 if whole_path else 8.0) * vehicle.scale,
            look_ahead_time=0.7,
            look_ahead_delays=1.0 if whole_path else 1.8,
            blend_time=0.2 if whole_path else 0.12,
            sharpest_bend=sharpest_bend,
        )


class Aim(NamedTuple):
    curvature: float
    safe_speed: float | None


class _Memory(NamedTuple):
    road: RoadAhead
    captured_at: float
    seen_from: Turning  # the car, when that frame was captured
    acts_from: Turning  # and when the command for it begins to act
    look_ahead: float


def _arc_to(point: Sequence[float]) -> float:
    ahead, left = point
    return curvature_to(ahead, left) if ahead * ahead + left * left else 0.0


class Follower:
    """One stream's. Call `aim` for each path, and then `commanded` with what the limits left of it."""

    def __init__(self, vehicle: Vehicle, following: Following) -> None:
        self.vehicle, self.following = vehicle, following
        self._memory: _Memory | None = None
        self._wheel = WheelModel(0.0, 0.0, 0.0)
        self._short_since = math.inf
        self._began: tuple[float, float] | None = None  # when, and on what bend

    def aim(self, curvature: float, path: Points | None, info: FrameInfo, limits: Limits) -> Aim:
        """With no stream or no speed, the network's own `curvature` is the aim."""
        vehicle, lengths, speed = self.vehicle, self.following.lengths, max(info.speed or 0.0, 0.0)
        arcs = [curvature] * len(lengths) if path is None else list(map(_arc_to, path))
        if not math.isfinite(curvature + sum(arcs)):
            return Aim(math.nan, None)
        if max(map(abs, arcs)) > (wildest := _WILDEST * limits.max_curvature):
            arcs = [min(max(each, -wildest), wildest) for each in arcs]
        seen = unrolled(lengths, arcs)
        delay = vehicle.steering_delay if info.delay is None else info.delay
        if info.stream is None or info.speed is None:
            self._memory, road = None, RoadAhead(lengths, seen)
        else:
            self._memory = memory = self._updated(seen, path is None, info, delay, speed)
            road = memory.road
            curvature = self._eased(self._pursuit(memory, speed), memory, speed, limits)
        reaction, braking = (
            speed * (info.age + delay + vehicle.steering_lag),
            BRAKING * vehicle.scale,
        )
        ahead = road.safe_speed(limits, braking, reaction, self.following.sharpest_bend)
        return Aim(curvature, min(ahead, cornering_speed(curvature, limits)))

    def commanded(self, curvature: float, aim: Aim) -> bool:
        """Whether the limits are keeping the car from its path."""
        if (memory := self._memory) is None:
            return False
        self._wheel.command(memory.acts_from, curvature)
        shortfall = abs(aim.curvature - curvature) * memory.look_ahead**2 / 2
        if not shortfall:
            self._short_since = math.inf
        elif shortfall > SHORTFALL * self.vehicle.scale:
            self._short_since = min(self._short_since, memory.captured_at)
        return memory.captured_at - self._short_since >= SHORTFALL_TIME

    def _updated(
        self, seen: list[float], lone_arc: bool, info: FrameInfo, delay: float, speed: float
    ) -> _Memory:
        following, last, captured_at = self.following, self._memory, info.captured_at
        seconds = max(following.look_ahead_time, following.look_ahead_delays * delay)
        look_ahead = max(following.look_ahead, seconds * speed)
        if last is None or not 0 < captured_at - last.captured_at <= FORGOTTEN_AFTER:
            road, self._short_since = RoadAhead(following.lengths, seen), math.inf
            self._wheel = WheelModel(captured_at - delay, road.bend, self.vehicle.steering_lag)
            seen_from = self._wheel.past(captured_at - delay)
        else:
            seen_from = self._wheel.past(captured_at - delay)
            expected = last.road.carried(*seen_from.move_since(last.seen_from, speed))
            if lone_arc:
                seen = self._through_one_point(expected, seen[1], look_ahead)
            kept = math.exp((last.captured_at - captured_at) / following.blend_time)
            offsets = [new + kept * (old - new) for old, new in zip(expected, seen, strict=True)]
            road = RoadAhead(following.lengths, offsets)
        acts_from = self._wheel.latest(captured_at + max(info.age, 0.0))
        return _Memory(road, captured_at, seen_from, acts_from, look_ahead)

    def _through_one_point(
        self, expected: list[float], seen: float, look_ahead: float
    ) -> list[float]:
        """An arc knows only where it meets the road. Successive points show how that goes on."""
        following = self.following
        blend_length = following.blend_time * look_ahead / following.look_ahead_time
        beyond = ((length - following.lengths[1]) / blend_length for length in following.lengths)
        return [
            offset + (seen - expected[1]) * (1 + (_TURNING + _BENDING * far) * far)
            for offset, far in zip(expected, beyond, strict=True)
        ]

    def _eased(self, curvature: float, memory: _Memory, speed: float, limits: Limits) -> float:
        """The jerk limit has no first command to go by, so a stream starts from the road's own bend."""
        if self._began is None:
            self._began = memory.captured_at, memory.road.bend
        seconds = memory.captured_at - self._began[0]
        if not 0 <= seconds < _EASING_TIME:
            self._began = _LONG_AGO  # for good: a clock that restarts passes these times again
            return curvature
        rate = limits.max_lateral_jerk / HEADROOM / max(speed * speed, 1e-9)
        step = rate * (seconds + 1 / FRAME_RATE)
        return min(max(curvature, self._began[1] - step), self._began[1] + step)

    def _pursuit(self, memory: _Memory, speed: float) -> float:
        """The command which, held from when it acts, brings the car onto the road at the goal."""
        travelled, sideways, turned = memory.acts_from.move_since(memory.seen_from, speed)
        lag = speed * self.vehicle.steering_lag  # in metres
        goal = lag + memory.look_ahead
        needed = memory.road.offset_at(travelled + goal) - sideways - turned * goal
        # Of the goal²/2 metres that a curvature of 1 gives, the wheel's present one still gives these.
        lingering = Turning(0.0, 1.0, 0.0, 0.0).after(goal, 0.0, lag).drift
        return (needed - memory.acts_from.curvature * lingering) / (goal * goal / 2 - lingering)
