"""Who steers in an episode: a Driver, or one of the two controls."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Floats, Indices, Mask, Pixels
from ..runtime.command import Status
from ..runtime.driver import Driver
from .degradations import Degradation
from .simulators.base import Simulator

LOOK_AHEAD = 10.0  # m, for a road car


class Tick(NamedTuple):
    cars: Indices  # those still on the road
    episodes: Indices  # the episode that each of them is driving
    step: int
    time: float
    speed: float


# Gives a curvature for each car; NaN is no command.
Policy = Callable[[Simulator, Tick], Floats]
# Gives, for an episode, which of its frames are dropped and which are frozen.
CameraFaults = Callable[[int], tuple[Mask, Mask]]


def expert(simulator: Simulator, tick: Tick) -> Floats:
    """Knows where the path is. If it crashes, the episode is at fault and not the model."""
    course, look_ahead = simulator.course, LOOK_AHEAD * simulator.course.vehicle.scale
    return simulator.placement.take(tick.cars).pursuit(course.path_pose, look_ahead)


def straight(simulator: Simulator, tick: Tick) -> Floats:
    """Never steers. If it does not crash, the episode proves little."""
    return np.zeros(len(tick.cars))


class DriverPolicy:
    """Shows each car's view to a Driver, on the simulator's clock. Good for one set of episodes."""

    def __init__(
        self,
        driver: Driver,
        camera_faults: CameraFaults | None = None,
        degradation: Degradation | None = None,
    ) -> None:
        self._degradation = degradation
        self.scored_novelty = False
        # For each episode that had any, the steps whose command was `unfamiliar`.
        self.unfamiliar: defaultdict[int, list[int]] = defaultdict(list)
        self._driver, self._camera_faults = driver, camera_faults
        self._name = uuid.uuid4().hex[:8]  # so that no stream inherits another run's state
        self.statuses: Counter[str] = Counter()

    def __call__(self, simulator: Simulator, tick: Tick) -> Floats:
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
            speed=[tick.speed] * len(views),
            now=tick.time,
        )
        self.statuses.update(command.status.value for command in commands)
        self.statuses.update(["dropped"] * (len(arriving) - len(commands)))
        for episode, command in zip(episodes.tolist(), commands, strict=True):
            self.scored_novelty |= command.novelty is not None
            if command.status is Status.UNFAMILIAR:
                self.unfamiliar[episode].append(tick.step)
        curvatures = np.full(len(arriving), np.nan)
        curvatures[arriving] = np.array([command.curvature for command in commands], np.float64)
        return curvatures

    def _through_faults(
        self, faults: CameraFaults, views: Pixels, tick: Tick
    ) -> tuple[Pixels, Mask]:
        if tick.step == 0:
            self._plans = np.array([faults(episode) for episode in tick.episodes.tolist()])
            self._shown = views.copy()
        dropped, frozen = self._plans[tick.cars, :, tick.step].T
        self._shown[tick.cars[~frozen]] = views[~frozen]
        return self._shown[tick.cars], ~dropped
