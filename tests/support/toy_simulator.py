"""A simulator with a world of its own, in one file: a painted lane that runs round a circle."""

import numpy as np
from painted import centre_line, paint

from steerline.runtime import preprocess
from steerline.runtime.poses import arc
from steerline.sim_bridge import Placement
from steerline.sim_bridge.simulators import Simulator, register

BEND = 0.008  # 1/m


class Circle:
    starts, ends = np.zeros(1), np.full(1, 500.0)

    def __init__(self, manifest):
        self.camera, self.vehicle = manifest.camera, manifest.vehicle

    def curvature_at(self, distances):
        return np.full(len(distances), BEND)

    def path_pose(self, distances):
        return arc(BEND, distances)


@register
class Roundabout(Simulator):
    name, views_title = "roundabout", "painted"
    description = "A toy drove round a circle."
    cars_at_once = 4

    @classmethod
    def open(cls, setup):
        simulator = cls()
        simulator.course = Circle(setup.manifest)
        return simulator

    def reset(self, starts):
        self.placement = Placement(*(values.copy() for values in starts))

    def step(self, cars, curvatures, speeds, seconds):
        distance, offset, heading = self.placement
        heading[cars] += (curvatures - BEND) * speeds * seconds
        offset[cars] += heading[cars] * speeds * seconds
        distance[cars] += speeds * seconds

    def views(self, cars):
        line, (_, offsets, headings) = centre_line(lambda _: BEND, 1), self.placement.take(cars)
        frames = (paint(line, 0, *place) for place in zip(offsets, headings, strict=True))
        return np.stack([preprocess(frame, self.course.camera, "rgb") for frame in frames])
