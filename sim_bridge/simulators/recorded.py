"""What the simulators share whose world is a recorded road."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...runtime.arrays import Floats, Pixels
from ...runtime.errors import SettingError, TraceError
from ...runtime.preprocess import shrink
from ...traces import find_traces
from ...traces.roads.plan import read_plan
from ...traces.video import read_frames
from ..repeats import distinct_road, trained_on
from ..road import Placement, Road
from ..warp import Warper
from .base import Setup, Simulator

RECORDED = "recorded"  # the condition of a trace that was not generated


def road_for(setup: Setup) -> Road:
    traces, manifest = find_traces(setup.traces), setup.manifest
    if not traces:
        raise SettingError("This simulator drives on recorded road. Name it with --traces.")
    if manifest.trained:
        traces = [
            replace(each.seen_by(manifest.camera), vehicle=manifest.vehicle) for each in traces
        ]
    if not setup.held_out:
        return distinct_road(traces, setup.progress)
    given = {trace.fingerprint for trace in traces}
    stretches = [stretch for stretch in manifest.provenance.validation if stretch.trace in given]
    if not stretches:
        raise TraceError(
            "Training held out no stretch of these traces. Give the traces that the model was "
            "trained on, or leave out --held-out."
        )
    return Road(traces, stretches)


class RoadSimulator(Simulator):
    drives_traces = True

    def __init__(self, road: Road, cars_at_once: int) -> None:
        self.road = self.course = road
        self.cars_at_once = cars_at_once
        folders = [
            road.traces[index].folder for index in road.trace_index[road.stretch_bounds()[:, 0]]
        ]
        plans = map(functools.cache(read_plan), folders)
        self.conditions = [plan.condition if plan else RECORDED for plan in plans]
        self.stretch_names = [folder.resolve().name for folder in folders]

    def recorded_speeds(self, distances: Floats) -> Floats:
        return self.road.speed_at(distances)

    def trained_on_share(self, starts: Floats, ends: Floats, setup: Setup) -> float:
        road, driven = self.road, np.zeros(len(self.road.distances), bool)
        for first, last in zip(road.nearest_frames(starts), road.nearest_frames(ends), strict=True):
            driven[first : last + 1] = True
        return float(trained_on(road, setup.manifest.provenance, setup.progress)[driven].mean())

    def scenes(self, placement: Placement, size: tuple[int, int]) -> Iterator[Pixels]:
        road, camera = self.road, self.road.camera
        frames, offset = road.offset_to_frames(placement)
        trace, numbers = road.traces[road.trace_index[frames[0]]], road.frame_numbers[frames]
        warper = Warper(camera, camera.whole_frame.from_picture(*size), size)
        wanted, places = np.unique(numbers, return_inverse=True)
        recorded = [shrink(frame, *size) for frame in read_frames(trace, wanted)]
        for place, warps in zip(places.tolist(), warper.warps(offset), strict=True):
            picture = np.empty_like(recorded[place])
            warper.apply(recorded[place], warps, picture)
            yield picture
