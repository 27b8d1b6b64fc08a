"""From the road that a network sees to the curvature that this car needs. No I/O, and no clock."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from .camera import Vehicle
from .command import FrameInfo, Points
from .errors import SettingError, check_positive
from .limits import Limits
from .poses import curvature_to
from .road_ahead import BRAKING, MIN_POINTS, RoadAhead
from .wheel_model import Turning, WheelModel

FORGOTTEN_AFTER = 0.5  # s without a path, in which somebody else may have steered
CORNERING_SHARE = 0.8  # of the lateral acceleration limit; the rest is left for corrections
# A limit keeps the car from its path once it has cost this much at the goal, for this long.
SHORTFALL, SHORTFALL_TIME = 0.2, 0.1  # m for a road car, and s


class Following(msgspec.Struct, frozen=True, kw_only=True):
    """A bundle keeps these, so that it steers alike under every later version."""

    lengths: tuple[float, ...]  # m along the road to each point. With no path, points on the arc
    look_ahead: float  # m, at least
    look_ahead_time: float  # s
    blend_time: float  # s in which an earlier path's weight falls to 1/e

    def __post_init__(self) -> None:
        check_positive(self, "look_ahead", "look_ahead_time", "blend_time")
        steps = zip((0.0, *self.lengths), self.lengths, strict=False)
        if len(self.lengths) < MIN_POINTS or not all(near < far for near, far in steps):
            raise SettingError(f"lengths must be at least {MIN_POINTS} rising distances")

    @classmethod
    def of(cls, vehicle: Vehicle, arc_lengths: Sequence[float]) -> "Following":
        """For a network that gives the arcs to those distances, which are a road car's."""
        if len(arc_lengths) == 1:
            arc_lengths = [share * arc_lengths[0] for share in (0.5, 1, 2)]
        return cls(
            lengths=tuple(length * vehicle.scale for length in arc_lengths),
            look_ahead=7.0 * vehicle.scale,
            look_ahead_time=0.7,
            blend_time=0.25,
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


class Follower:
    """One stream's. Call `aim` for each path, and then `commanded` with what the limits left of it."""

    def __init__(self, vehicle: Vehicle, following: Following) -> None:
        self.vehicle, self.following = vehicle, following
        self._memory: _Memory | None = None
        self._wheel = WheelModel(0.0, 0.0, 0.0)
        self._short_since = math.inf

    def aim(self, curvature: float, path: Points | None, info: FrameInfo, limits: Limits) -> Aim:
        """With no stream or no speed, the network's own `curvature` is the aim."""
        if path is None:
            arcs = [curvature] * len(self.following.lengths)
        else:
            arcs = [curvature_to(ahead, left) if left else 0.0 for ahead, left in path]
        return self.aim_along(curvature, arcs, info, limits)

    def aim_along(
        self, curvature: float, arcs: Sequence[float], info: FrameInfo, limits: Limits
    ) -> Aim:
        vehicle, speed = self.vehicle, max(info.speed or 0.0, 0.0)
        road = RoadAhead.of_arcs(self.following.lengths, arcs)
        delay = vehicle.steering_delay if info.delay is None else info.delay
        if not math.isfinite(sum(road.offsets)):
            return Aim(math.nan, None)
        if info.stream is None or info.speed is None:
            self._memory = None
        else:
            self._memory = memory = self._updated(road, info, delay, speed)
            road, curvature = memory.road, self._pursuit(memory, speed)
        reaction = speed * (info.age + delay + vehicle.steering_lag)
        cornering = CORNERING_SHARE * limits.max_lateral_acceleration
        return Aim(curvature, road.safe_speed(cornering, BRAKING * vehicle.scale, reaction))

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

    def _updated(self, road: RoadAhead, info: FrameInfo, delay: float, speed: float) -> _Memory:
        following, last, captured_at = self.following, self._memory, info.captured_at
        if last is None or not 0 < captured_at - last.captured_at <= FORGOTTEN_AFTER:
            self._wheel = WheelModel(captured_at - delay, road.bend, self.vehicle.steering_lag)
            last, self._short_since = None, math.inf
        seen_from = self._wheel.past(captured_at - delay)
        if last is not None:
            share = 1 - math.exp((last.captured_at - captured_at) / following.blend_time)
            road = last.road.blended(road, share, *seen_from.move_since(last.seen_from, speed))
        acts_from = self._wheel.latest(captured_at + max(info.age, 0.0))
        look_ahead = max(following.look_ahead, following.look_ahead_time * speed)
        return _Memory(road, captured_at, seen_from, acts_from, look_ahead)

    def _pursuit(self, memory: _Memory, speed: float) -> float:
        """The command which, held from when it acts, brings the car onto the road at the goal."""
        travelled, sideways, turned = memory.acts_from.move_since(memory.seen_from, speed)
        lag = speed * self.vehicle.steering_lag  # in metres
        goal = lag + memory.look_ahead
        needed = memory.road.offset_at(travelled + goal) - sideways - turned * goal
        # Of the goal²/2 metres that a curvature of 1 gives, the wheel's present one still gives these.
        lingering = Turning(0.0, 1.0, 0.0, 0.0).after(goal, 0.0, lag).drift
        return (needed - memory.acts_from.curvature * lingering) / (goal * goal / 2 - lingering)
