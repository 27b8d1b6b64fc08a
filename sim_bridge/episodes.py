"""Episodes: seeded starts, and the one runner that drives them."""

import math
from dataclasses import dataclass, fields
from typing import Any, Literal

import msgspec
import numpy as np

from ..runtime.arrays import Floats, Indices, Mask
from ..runtime.camera import Vehicle
from ..runtime.errors import SettingError, TraceError, check_choices, check_positive
from ..runtime.manifest import Manifest
from ..runtime.progress import Progress, silent
from ..runtime.road_ahead import BRAKING
from .degradations import Degradation
from .disturbances import Disturbances, Wheels
from .policies import LOOK_AHEAD, Policy, Tick
from .road import Placement
from .simulators.base import Course, Simulator

MAX_STEPS = 20_000_000  # over all episodes; each keeps 20 bytes


class EpisodeRules(msgspec.Struct, frozen=True, kw_only=True):
    length: float = 100.0  # m
    speed: float = 10.0  # m/s
    # Or the log's own speed; or the commands' safe speed, up to `speed`.
    pace: Literal["fixed", "recorded", "safe"] = "fixed"
    slowest: float = 1.0  # m/s; an episode whose speed varies must still come to an end
    frame_rate: float = 30.0  # Hz
    crash_offset: float = 2.0  # m
    crash_heading: float = math.pi / 10
    departure_offset: float = 1.0  # m
    start_offset: float = 0.3  # m, either way
    start_heading: float = 0.02  # rad, either way
    disturbances: Disturbances = Disturbances()
    degradation: Degradation | None = None

    def __post_init__(self) -> None:
        check_choices(self)
        check_positive(self, "length", "speed", "slowest", "frame_rate")
        check_positive(self, "crash_offset", "crash_heading", "departure_offset")
        if not (
            0 <= self.start_offset < self.crash_offset
            and 0 <= self.start_heading < self.crash_heading
        ):
            raise SettingError(
                "start_offset and start_heading must lie between 0 and their crash limits"
            )

    @classmethod
    def of(cls, vehicle: Vehicle, **changes: Any) -> "EpisodeRules":
        """The defaults at that vehicle's scale and with its steering, with any changes that are not None."""
        usual = cls()
        sizes = ("length", "speed", "slowest", "crash_offset", "departure_offset", "start_offset")
        scaled = {name: round(getattr(usual, name) * vehicle.scale, 9) for name in sizes}
        given = {name: value for name, value in changes.items() if value is not None}
        own: dict[str, Any] = {"disturbances": Disturbances.of(vehicle)}
        return cls(**scaled | own | given)

    @classmethod
    def for_bundle(cls, manifest: Manifest, **changes: Any) -> "EpisodeRules":
        """For its own vehicle, at its camera's rate."""
        rate = changes.pop("frame_rate", None)
        return cls.of(
            manifest.vehicle, frame_rate=manifest.frame_rate if rate is None else rate, **changes
        )

    def road_needed(self, vehicle: Vehicle) -> float:
        """Unbroken metres for one episode, at whose end the expert still looks ahead."""
        return self.length + LOOK_AHEAD * vehicle.scale

    def crashed(self, placement: Placement) -> Mask:
        on_road = np.abs(placement.lateral_offset) <= self.crash_offset
        return ~(on_road & (np.abs(placement.heading_error) <= self.crash_heading))

    @property
    def steps(self) -> int:
        """At most."""
        slowest = self.speed if self.pace == "fixed" else min(self.slowest, self.speed)
        return max(1, round(self.length / slowest * self.frame_rate))

    @property
    def speed_title(self) -> str:
        if self.pace == "recorded":
            return "the recorded speed"
        return f"{'the safe speed, up to ' if self.pace == 'safe' else ''}{self.speed:g} m/s"


def seeded_starts(
    road: Course, count: int, rules: EpisodeRules, seed: int, stretches: Mask | None = None
) -> Placement:
    """Starts spread evenly at random over the road, or some of it. The first n are the same for any count."""
    if not 0 < count * rules.steps <= MAX_STEPS:
        raise SettingError(
            f"{count:,} episodes of {rules.steps:,} steps cannot be driven. "
            f"Ask for at least one episode, and at most {MAX_STEPS:,} steps in all."
        )
    lengths = road.ends - road.starts
    if stretches is not None:
        lengths = np.where(stretches, lengths, 0.0)
    needed = rules.road_needed(road.vehicle)
    room = np.maximum(lengths - needed, 0)
    if not room.any():
        raise TraceError(
            f"An episode needs {needed:.0f} m of unbroken road, and the longest here is "
            f"{lengths.max():.0f} m. Use longer drives, or a shorter --length."
        )
    along, offset, heading = np.random.default_rng(seed).random((count, 3)).T
    reach = np.cumsum(room)
    stretch = np.searchsorted(reach, along * reach[-1], side="right")
    return Placement(
        road.starts[stretch] + along * reach[-1] - (reach - room)[stretch],
        (2 * offset - 1) * rules.start_offset,
        (2 * heading - 1) * rules.start_heading,
    )


def stretch_of(course: Course, placement: Placement) -> Indices:
    return np.asarray(np.searchsorted(course.starts, placement.distance, side="right") - 1)


@dataclass(frozen=True)
class Outcomes:
    """Arrays of [episode, step], after each step. They hold NaN once the episode has ended."""

    starts: Placement
    distances: Floats  # from the start
    lateral_offsets: Floats
    heading_errors: Floats
    curvatures: Floats
    speeds: Floats
    crashed: Mask

    def take(self, episodes: Indices) -> "Outcomes":
        logs = {each.name: getattr(self, each.name)[episodes] for each in fields(self)[1:]}
        return Outcomes(self.starts.take(episodes), **logs)

    @property
    def steps_driven(self) -> Indices:
        return np.asarray(np.isfinite(self.distances).sum(axis=1))

    def placement(self, episode: int, steps: Indices) -> Placement:
        logs = (self.distances, self.lateral_offsets, self.heading_errors)
        distances, offsets, headings = (log[episode, steps].astype(np.float64) for log in logs)
        return Placement(self.starts.distance[episode] + distances, offsets, headings)


def run_episodes(
    simulator: Simulator,
    policy: Policy,
    starts: Placement,
    rules: EpisodeRules,
    progress: Progress = silent,
    task: str = "Driving",
) -> Outcomes:
    count = len(starts.distance)
    log = np.full((5, count, rules.steps), np.nan, np.float32)
    crashed, seconds = np.zeros(count, bool), 1 / rules.frame_rate
    for first in range(0, count, simulator.cars_at_once):
        wave = starts.take(slice(first, first + simulator.cars_at_once))
        size = len(wave.distance)
        simulator.reset(wave)
        cars, recorded = np.arange(size), simulator.course.curvature_at(wave.distance)
        wheels = Wheels(recorded, rules.disturbances, rules.frame_rate)
        pedals, travelled = Pedals(simulator, rules), np.zeros(size)
        for step in range(rules.steps):
            episodes, speeds = first + cars, pedals.speeds[cars]
            steering = policy(
                simulator, Tick(cars, episodes, step, step / rules.frame_rate, speeds)
            )
            curvatures = wheels.steer(cars, steering.curvatures)
            simulator.step(cars, curvatures, speeds, seconds)
            pedals.press(cars, steering.safe_speeds)
            distance, offset, heading = placed = simulator.placement.take(cars)
            log[:, episodes, step] = (
                distance - wave.distance[cars],
                offset,
                heading,
                curvatures,
                speeds,
            )
            crashed[episodes] = rules.crashed(placed)
            travelled[cars] += speeds * seconds
            cars = cars[~crashed[episodes] & (travelled[cars] < rules.length)]
            share = min(travelled[cars].min(initial=rules.length) / rules.length, 1.0)
            done = size if step + 1 == rules.steps else size * share
            progress(task, round((first + done) * rules.length), round(count * rules.length))
            if not len(cars):
                break
    return Outcomes(starts, log[0], log[1], log[2], log[3], log[4], crashed)


class Pedals:
    """The speed of each car, from the latest reset on."""

    def __init__(self, simulator: Simulator, rules: EpisodeRules) -> None:
        self._simulator, self._rules = simulator, rules
        self.speeds = np.full(len(simulator.placement.distance), rules.speed)
        recorded = simulator.recorded_speeds(simulator.placement.distance)
        if rules.pace == "recorded" and recorded is None:
            raise SettingError(f"{simulator.name} has no recorded speed. Give --speed in m/s.")
        if rules.pace != "fixed" and recorded is not None:
            self.speeds = (
                recorded if rules.pace == "recorded" else np.minimum(recorded, rules.speed)
            )

    def press(self, cars: Indices, safe_speeds: Floats | None) -> None:
        """A car that is given no safe speed keeps the one that it has."""
        rules, simulator = self._rules, self._simulator
        if rules.pace == "recorded":
            self.speeds[cars] = simulator.recorded_speeds(simulator.placement.distance[cars])
        elif rules.pace == "safe" and safe_speeds is not None:
            step = BRAKING * simulator.course.vehicle.scale / rules.frame_rate
            wanted = np.minimum(np.maximum(safe_speeds, rules.slowest), rules.speed)
            self.speeds[cars] += np.nan_to_num(wanted - self.speeds[cars]).clip(-step, step)
