"""Who steers in an episode. A Driver is one such policy."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Floats, Indices, Mask, Pixels
from ..runtime.command import Command, FrameInfo, Points, Status
from ..runtime.driver import Driver
from ..runtime.manifest import Manifest
from ..runtime.poses import point_on_arc
from ..runtime.safety import KEPT_FROM_PATH, Stream, limit_named_in
from .degradations import Degradation
from .simulators.base import Simulator

LOOK_AHEAD = 10.0  # m, for a road car


class Tick(NamedTuple):
    cars: Indices  # those still on the road
    episodes: Indices  # the episode that each of them is driving
    step: int
    time: float
    speeds: Floats


class Steering(NamedTuple):
    """For each car. NaN is no command."""

    curvatures: Floats
    safe_speeds: Floats | None = None


Policy = Callable[[Simulator, Tick], Steering]
# Gives, for an episode, which of its frames are dropped and which are frozen.
CameraFaults = Callable[[int], tuple[Mask, Mask]]


def expert(simulator: Simulator, tick: Tick) -> Steering:
    """Pure pursuit of the true path, with no limits."""
    course, look_ahead = simulator.course, LOOK_AHEAD * simulator.course.vehicle.scale
    return Steering(simulator.placement.take(tick.cars).pursuit(course.path_pose, look_ahead))


def straight(simulator: Simulator, tick: Tick) -> Steering:
    """Never steers. If it does not crash, the episode proves little."""
    return Steering(np.zeros(len(tick.cars)))


class ExpertPolicy:
    """A bundle's own follower and limits, given the true path. If it crashes, the network is not to blame."""

    def __init__(self, manifest: Manifest, delay: float | None = None) -> None:
        self._manifest, self._delay = manifest, delay

    def __call__(self, simulator: Simulator, tick: Tick) -> Steering:
        if tick.step == 0:
            self._streams = [Stream(*self._manifest.handling) for _ in tick.cars]
        paths: list[Points] | list[None] = [None] * len(tick.cars)
        if following := self._manifest.following:
            lengths = np.array(following.lengths)
            arcs = simulator.placement.take(tick.cars).arcs(simulator.course.path_pose, lengths)
            paths = np.stack(point_on_arc(arcs, lengths), axis=-1).tolist()
        answers = (
            tick.cars.tolist(),
            tick.speeds.tolist(),
            expert(simulator, tick)[0].tolist(),
            paths,
        )
        return _steering_of(
            [
                self._streams[car].steer(
                    curvature,
                    FrameInfo("", tick.step, tick.time, 0.0, speed, self._delay),
                    path=path,
                )
                for car, speed, curvature, path in zip(*answers, strict=True)
            ]
        )


def _steering_of(commands: Sequence[Command], arriving: Mask | None = None) -> Steering:
    arriving = np.ones(len(commands), bool) if arriving is None else arriving
    numbers = np.full((2, len(arriving)), np.nan)
    numbers[0, arriving] = np.array([command.curvature for command in commands], np.float64)
    numbers[1, arriving] = np.array([command.safe_speed for command in commands], np.float64)
    return Steering(*numbers)


class DriverPolicy:
    """Shows each car's view to a Driver, on the simulator's clock. Good for one set of episodes."""

    def __init__(
        self,
        driver: Driver,
        camera_faults: CameraFaults | None = None,
        degradation: Degradation | None = None,
        delay: float | None = None,
    ) -> None:
        """The driver is told of that `delay`, in place of its vehicle's."""
        self._degradation, self._delay = degradation, delay
        # For each episode that had any, the steps at which a limit applied, and its name.
        self.clipped: defaultdict[int, list[tuple[int, str]]] = defaultdict(list)
        self._paths: defaultdict[int, list[tuple[Indices, Floats]]] = defaultdict(list)  # by step
        self.kept_from_path: set[int] = set()  # episodes in which a command said so
        self.scored_novelty = False
        # For each episode that had any, the steps whose command was `unfamiliar`.
        self.unfamiliar: defaultdict[int, list[int]] = defaultdict(list)
        self._driver, self._camera_faults = driver, camera_faults
        self._name = uuid.uuid4().hex[:8]  # so that no stream inherits another run's state
        self.statuses: Counter[str] = Counter()

    def __call__(self, simulator: Simulator, tick: Tick) -> Steering:
        views, episodes = simulator.views(tick.cars), tick.episodes
        if self._degradation is not None:
            views = self._degradation.apply(views, episodes, tick.step)
        arriving = np.ones(len(views), bool)
        if self._camera_faults is not None:
            views, arriving = self._through_faults(self._camera_faults, views, tick)
            views, episodes = views[arriving], episodes[arriving]
        commands = self._driver.steer_batch(
            views if self._driver.channels == "rgb" else views[..., ::-1],
            streams=[f"{self._name}-{episode}" for episode in episodes.tolist()],
            speed=tick.speeds[arriving].tolist(),
            now=tick.time,
            delay=self._delay,
        )
        self.statuses.update(command.status.value for command in commands)
        self.statuses.update(["dropped"] * (len(arriving) - len(commands)))
        for episode, command in zip(episodes.tolist(), commands, strict=True):
            self.scored_novelty |= command.novelty is not None
            if command.status is Status.UNFAMILIAR:
                self.unfamiliar[episode].append(tick.step)
            if limit := limit_named_in(command.reason):
                self.clipped[episode].append((tick.step, limit))
            if command.reason.endswith(KEPT_FROM_PATH):
                self.kept_from_path.add(episode)
        if paths := [command.path for command in commands if command.path]:
            given = episodes[[command.path is not None for command in commands]]
            self._paths[tick.step].append((given, np.array(paths, np.float16)))
        return _steering_of(commands, arriving)

    def path_at(self, episode: int, step: int) -> Floats | None:
        """What the network predicted, to the precision of a picture."""
        kept = self._paths.get(step, ())
        return next((paths[given == episode][0] for given, paths in kept if episode in given), None)

    def _through_faults(
        self, faults: CameraFaults, views: Pixels, tick: Tick
    ) -> tuple[Pixels, Mask]:
        if tick.step == 0:
            self._plans = np.array([faults(episode) for episode in tick.episodes.tolist()])
            self._shown = views.copy()
        dropped, frozen = self._plans[tick.cars, :, tick.step].T
        self._shown[tick.cars[~frozen]] = views[~frozen]
        return self._shown[tick.cars], ~dropped
