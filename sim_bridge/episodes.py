"""Episodes: seeded starts, and the one runner that drives them."""

import math
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from ..runtime.arrays import Floats, Indices, Mask
from ..runtime.camera import Vehicle
from ..runtime.errors import SettingError, TraceError, check_positive
from ..runtime.progress import Progress, silent
from .degradations import Degradation
from .disturbances import Disturbances, Wheels
from .policies import LOOK_AHEAD, Policy, Tick
from .road import Placement
from .simulators.base import Course, Simulator

MAX_STEPS = 20_000_000  # over all episodes; each keeps 16 bytes


class EpisodeRules(msgspec.Struct, frozen=True, kw_only=True):
    length: float = 100.0  # m
    speed: float = 10.0  # m/s
    frame_rate: float = 30.0  # Hz
    crash_offset: float = 2.0  # m
    crash_heading: float = math.pi / 10
    departure_offset: float = 1.0  # m
    start_offset: float = 0.3  # m, either way
    start_heading: float = 0.02  # rad, either way
    disturbances: Disturbances = Disturbances()
    degradation: Degradation | None = None

    def __post_init__(self) -> None:
        check_positive(self, "length", "speed", "frame_rate")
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
        """The defaults at that vehicle's scale, with any changes that are not None."""
        usual = cls()
        sizes = ("length", "speed", "crash_offset", "departure_offset", "start_offset")
        scaled = {name: round(getattr(usual, name) * vehicle.scale, 9) for name in sizes}
        return cls(**scaled | {name: value for name, value in changes.items() if value is not None})

    def road_needed(self, vehicle: Vehicle) -> float:
        """Unbroken metres for one episode, at whose end the expert still looks ahead."""
        return self.length + LOOK_AHEAD * vehicle.scale

    def crashed(self, placement: Placement) -> Mask:
        on_road = np.abs(placement.lateral_offset) <= self.crash_offset
        return ~(on_road & (np.abs(placement.heading_error) <= self.crash_heading))

    @property
    def steps(self) -> int:
        return max(1, round(self.length / self.speed * self.frame_rate))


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
    """Arrays of [episode, step], after each step. They hold NaN from a crash onwards."""

    starts: Placement
    distances: Floats  # from the start
    lateral_offsets: Floats
    heading_errors: Floats
    curvatures: Floats
    crashed: Mask

    def take(self, episodes: Indices) -> "Outcomes":
        logs = (self.distances, self.lateral_offsets, self.heading_errors, self.curvatures)
        distances, offsets, headings, curvatures = (log[episodes] for log in logs)
        starts, crashed = self.starts.take(episodes), self.crashed[episodes]
        return Outcomes(starts, distances, offsets, headings, curvatures, crashed)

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
    log = np.full((4, count, rules.steps), np.nan, np.float32)
    crashed = np.zeros(count, bool)
    for first in range(0, count, simulator.cars_at_once):
        wave = starts.take(slice(first, first + simulator.cars_at_once))
        size = len(wave.distance)
        simulator.reset(wave)
        cars, recorded = np.arange(size), simulator.course.curvature_at(wave.distance)
        wheels = Wheels(recorded, rules.disturbances, rules.frame_rate)
        for step in range(rules.steps):
            if len(cars):
                episodes = first + cars
                tick = Tick(cars, episodes, step, step / rules.frame_rate, rules.speed)
                curvatures = wheels.steer(cars, policy(simulator, tick))
                simulator.step(cars, curvatures, rules.speed, 1 / rules.frame_rate)
                distance, offset, heading = placed = simulator.placement.take(cars)
                log[:, episodes, step] = distance - wave.distance[cars], offset, heading, curvatures
                crashed[episodes] = rules.crashed(placed)
                cars = cars[~crashed[episodes]]
            progress(task, first * rules.steps + size * (step + 1), count * rules.steps)
    return Outcomes(starts, log[0], log[1], log[2], log[3], crashed)
