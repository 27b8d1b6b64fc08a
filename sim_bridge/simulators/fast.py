"""A bicycle model on a recorded road, whose nearest frame is warped to the car's pose."""

from ...runtime.arrays import Floats, Indices, Pixels
from ...runtime.poses import arc
from ..road import Placement, Road
from ..views import ViewSource, ViewSynthesis
from .base import Setup, Simulator, register
from .recorded import RoadSimulator, road_for


@register
class FastSimulator(RoadSimulator):
    name, views_title, slow = "fast", "warped", False
    description = "Each view is the nearest recorded frame, warped to the car's pose."

    def __init__(self, road: Road, source: ViewSource, cars_at_once: int = 250) -> None:
        super().__init__(road, cars_at_once)
        self._source = source

    @classmethod
    def open(cls, setup: Setup) -> Simulator:
        road = road_for(setup)
        if not setup.exact:
            return cls(road, ViewSynthesis(road, setup.progress))
        from .exact import ExactSimulator, ExactViews  # needs numba, which serving does without

        return ExactSimulator(road, ExactViews(road, setup.progress))

    def reset(self, starts: Placement) -> None:
        self.placement = Placement(*(values.copy() for values in starts))
        self._pose = self.road.pose(starts)

    def step(self, cars: Indices, curvatures: Floats, speeds: Floats, seconds: float) -> None:
        length = speeds * seconds
        moved = self._pose.take(cars).then(arc(curvatures, length))
        placed = self.road.place(moved, self.placement.distance[cars] + length)
        for kept, new in zip((*self._pose, *self.placement), (*moved, *placed), strict=True):
            kept[cars] = new

    def views(self, cars: Indices) -> Pixels:
        return self._source.views(self.placement.take(cars))
