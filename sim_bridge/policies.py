"""Who steers in an episode: a Driver, or one of the two controls."""

import uuid
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Floats, Indices
from ..runtime.driver import Driver
from .simulator import Simulator

LOOK_AHEAD = 10.0  # m


class Tick(NamedTuple):
    cars: Indices  # those still on the road
    episodes: Indices  # the episode that each of them is driving
    time: float
    speed: float


# Gives a curvature for each car; NaN is no command.
Policy = Callable[[Simulator, Tick], Floats]


def expert(simulator: Simulator, tick: Tick) -> Floats:
    """Knows where the path is. If it crashes, the episode is at fault and not the model."""
    return simulator.road.pursuit_curvature(simulator.placement.take(tick.cars), LOOK_AHEAD)


def straight(simulator: Simulator, tick: Tick) -> Floats:
    """Never steers. If it does not crash, the episode proves little."""
    return np.zeros(len(tick.cars))


class DriverPolicy:
    """Shows each car's view to a Driver, on the simulator's clock. Good for one set of episodes."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._name = uuid.uuid4().hex[:8]  # so that no stream inherits another run's state
        self.statuses: Counter[str] = Counter()

    def __call__(self, simulator: Simulator, tick: Tick) -> Floats:
        views = simulator.views(tick.cars)
        commands = self._driver.steer_batch(
            views if self._driver.channels == "rgb" else views[..., ::-1],
            streams=[f"{self._name}-{episode}" for episode in tick.episodes.tolist()],
            speed=[tick.speed] * len(views),
            now=tick.time,
        )
        self.statuses.update(command.status.value for command in commands)
        return np.array([command.curvature for command in commands], np.float64)
