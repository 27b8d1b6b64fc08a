"""The Simulator contract, and the fast simulator."""

from typing import Protocol

from ..runtime.arrays import Floats, Indices, Pixels
from .poses import arc
from .road import Placement, Road
from .views import ViewSource


class Simulator(Protocol):
    """Many cars at once. `cars` indexes the starts of the latest reset."""

    road: Road
    placement: Placement
    cars_at_once: int

    def reset(self, starts: Placement) -> None: ...

    def step(self, cars: Indices, curvatures: Floats, speed: float, seconds: float) -> None:
        """Move those cars on, each at its curvature."""

    def views(self, cars: Indices) -> Pixels: ...


class FastSimulator:
    placement: Placement

    def __init__(self, road: Road, source: ViewSource, cars_at_once: int = 250) -> None:
        self.road, self.cars_at_once = road, cars_at_once
        self._source = source

    def reset(self, starts: Placement) -> None:
        self.placement = Placement(*(values.copy() for values in starts))
        self._pose = self.road.pose(starts)

    def step(self, cars: Indices, curvatures: Floats, speed: float, seconds: float) -> None:
        length = speed * seconds
        moved = self._pose.take(cars).then(arc(curvatures, length))
        placed = self.road.place(moved, self.placement.distance[cars] + length)
        for kept, new in zip((*self._pose, *self.placement), (*moved, *placed), strict=True):
            kept[cars] = new

    def views(self, cars: Indices) -> Pixels:
        return self._source.views(self.placement.take(cars))
