"""Views of a generated road rendered from the car's true pose, with nothing warped."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ...runtime.arrays import Indices, Pixels
from ...runtime.camera import VIEW_HEIGHT, VIEW_SHAPE, VIEW_WIDTH, Region
from ...runtime.errors import TraceError
from ...runtime.hardware import usable_cores
from ...runtime.poses import Pose
from ...runtime.preprocess import preprocess, shrink
from ...runtime.progress import Progress, silent
from ...traces import Trace
from ...traces.roads.plan import read_plan
from ...traces.roads.world import World
from ...traces.video import read_frames
from ..road import Placement, Road
from .fast import FastSimulator

_MAX_MISMATCH = 6.0  # grey levels, on average; the video's compression accounts for about 2


def rebuild_world(trace: Trace, region: Region | None) -> World:
    plan = read_plan(trace.folder)
    if plan is None:
        raise TraceError(
            f"{trace.folder} is a recording, and only a generated road can be rendered exactly. "
            "Leave out --exact, or use `steerline traces generate`."
        )
    return World(plan, trace.camera, region, trace.vehicle.scale)


def true_poses(
    world: World, frame_numbers: Indices, offset: Pose
) -> list[tuple[float, float, float]]:
    """Where cars are in the world, from their offsets to recorded frames."""
    journey = world.journey
    full_size = Pose(offset.x / world.scale, offset.y / world.scale, offset.heading)
    poses = Pose(journey.x, journey.y, journey.heading).take(frame_numbers).then(full_size)
    return list(zip(poses.x.tolist(), poses.y.tolist(), poses.heading.tolist(), strict=True))


class ExactViews:
    def __init__(self, road: Road, progress: Progress = silent) -> None:
        self._road = road
        self._worlds = []
        for trace in road.traces:
            self._worlds.append(world := rebuild_world(trace, trace.camera.region_of_interest))
            _check_same_world(trace, world)
            progress("Building worlds", len(self._worlds), len(road.traces))

    def views(self, placement: Placement) -> Pixels:
        frames, offset = self._road.offset_to_frames(placement)
        traces = self._road.trace_index[frames]
        jobs = []
        for trace in np.unique(traces):
            world, cars = self._worlds[trace], np.flatnonzero(traces == trace)
            poses = true_poses(world, self._road.frame_numbers[frames[cars]], offset.take(cars))
            jobs += [(car, world, pose) for car, pose in zip(cars, poses, strict=True)]
        views, workers = np.empty((len(frames), *VIEW_SHAPE), np.uint8), usable_cores()

        def render(share: int) -> None:
            for car, world, pose in jobs[share::workers]:
                views[car] = _view(world, pose)

        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(render, range(workers)))
        return views


class ExactSimulator(FastSimulator):
    views_title, exact = "exact", True
    description = "Every view was rendered from the car's true pose."

    def scenes(self, placement: Placement, size: tuple[int, int]) -> Iterator[Pixels]:
        frames, offset = self.road.offset_to_frames(placement)
        world = rebuild_world(self.road.traces[self.road.trace_index[frames[0]]], None)
        for pose in true_poses(world, self.road.frame_numbers[frames], offset):
            yield shrink(world.render(*pose), *size)


def _view(world: World, pose: tuple[float, float, float]) -> Pixels:
    return shrink(world.render(*pose), VIEW_WIDTH, VIEW_HEIGHT)


def _check_same_world(trace: Trace, world: World) -> None:
    """A seed gives the same world only to the same generator and random numbers."""
    numbers, journey = trace.motion.frame_numbers, world.journey
    if numbers[-1] < len(journey.x) and np.allclose(
        journey.speeds[numbers] * world.scale, trace.motion.speeds, atol=1e-3
    ):
        (recorded,) = read_frames(trace, numbers[:1])
        (pose,) = true_poses(world, numbers[:1], Pose(*np.zeros((3, 1))))
        mismatch = np.abs(
            _view(world, pose).astype(float) - preprocess(recorded, trace.camera, "rgb")
        )
        if mismatch.mean() < _MAX_MISMATCH:
            return
    raise TraceError(
        f"{trace.folder} does not show the road that its seed gives here: it was edited, or made by "
        "another version. Generate it again, or leave out --exact."
    )
