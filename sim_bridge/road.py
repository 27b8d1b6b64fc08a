"""The driven paths of some traces, laid end to end on one axis of distance."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Floats, Indices, Mask
from ..runtime.errors import TraceError
from ..runtime.manifest import Stretch
from ..runtime.poses import Pose, arc, chain_arcs, curvature_to, running_total
from ..traces import Trace

_STRETCH_GAP = 1000.0  # m of the axis left empty, so that no car is nearest to another stretch


class Placement(NamedTuple):
    """Where cars are, relative to the recorded path."""

    distance: Floats  # along the road's axis
    lateral_offset: Floats  # positive is left
    heading_error: Floats  # positive is left

    @classmethod
    def on_path(cls, distances: Floats) -> "Placement":
        return cls(distances, *np.zeros((2, len(distances))))

    def take(self, cars: Indices | slice) -> "Placement":
        return Placement(self.distance[cars], self.lateral_offset[cars], self.heading_error[cars])

    def pose(self, path: Callable[[Floats], Pose]) -> Pose:
        """`path` gives the lane's middle at a distance."""
        sideways = Pose(np.zeros_like(self.distance), self.lateral_offset, self.heading_error)
        return path(self.distance).then(sideways)

    def pursuit(self, path: Callable[[Floats], Pose], look_ahead: float) -> Floats:
        """Pure pursuit: the curvature of the arc that meets the path that many metres further on."""
        return self.arcs(path, np.array([look_ahead]))[:, 0]

    def arcs(self, path: Callable[[Floats], Pose], lengths: Floats) -> Floats:
        """The same for several distances: [cars, lengths]."""
        cars = self.pose(path).take(np.repeat(np.arange(len(self.distance)), len(lengths)))
        goals = path(np.add.outer(self.distance, lengths).ravel()).seen_from(cars)
        return np.reshape(curvature_to(goals.x, goals.y), (-1, len(lengths)))


def whole_stretches(traces: Sequence[Trace]) -> list[Stretch]:
    return [
        Stretch(trace.fingerprint, *map(int, trace.motion.frame_numbers[segment[[0, -1]]]))
        for trace in traces
        for segment in trace.motion.segments()
    ]


class Road:
    """Arrays hold one entry per frame, stretch after stretch."""

    def __init__(self, traces: Sequence[Trace], stretches: Sequence[Stretch] | None = None) -> None:
        self.stretches = tuple(whole_stretches(traces) if stretches is None else stretches)
        used = {stretch.trace for stretch in self.stretches}
        self.traces = [trace for trace in traces if trace.fingerprint in used]
        self.camera, self.vehicle = self.traces[0].camera, self.traces[0].vehicle
        for trace in self.traces:
            if differences := self.camera.differences(trace.camera):
                raise TraceError(
                    f"The cameras of {self.traces[0].folder} and {trace.folder} differ in "
                    f"{', '.join(differences)}. One model has one camera: use traces from one rig."
                )

        index_of = {trace.fingerprint: index for index, trace in enumerate(self.traces)}
        columns, start = [], 0.0
        for number, stretch in enumerate(self.stretches):
            motion = self.traces[index_of[stretch.trace]].motion
            first, last = np.searchsorted(
                motion.frame_numbers, [stretch.first_frame, stretch.last_frame]
            )
            entries = first + np.flatnonzero(motion.usable[first : last + 1])
            # Speed and curvature are held from each frame to the next, as VISTA does.
            lengths = motion.speeds[entries[:-1]] * np.diff(motion.times[entries])
            distances = start + running_total(lengths)
            start = distances[-1] + _STRETCH_GAP
            columns.append(
                (
                    np.full(len(entries), number),
                    np.full(len(entries), index_of[stretch.trace]),
                    motion.frame_numbers[entries],
                    distances,
                    motion.curvatures[entries],
                    motion.speeds[entries],
                    *chain_arcs(motion.curvatures[entries[:-1]], lengths),
                )
            )
        joined = [np.concatenate(column) for column in zip(*columns, strict=True)]
        self.stretch_index: Indices = joined[0]
        self.trace_index: Indices = joined[1]
        self.frame_numbers: Indices = joined[2]
        self.distances: Floats = joined[3]
        self.curvatures: Floats = joined[4]
        self.speeds: Floats = joined[5]
        self.poses = Pose(*joined[6:])
        self.starts: Floats = np.array([column[3][0] for column in columns])
        self.ends: Floats = np.array([column[3][-1] for column in columns])
        self._midpoints = (self.distances[1:] + self.distances[:-1]) / 2

    @property
    def length(self) -> float:
        return float(np.sum(self.ends - self.starts))

    def stretch_bounds(self) -> Indices:
        """[N,2]: each stretch's first frame, and the one after its last."""
        edges = np.searchsorted(self.stretch_index, np.arange(len(self.stretches) + 1))
        return np.stack([edges[:-1], edges[1:]], axis=1)

    def stretch(self, first: int, last: int) -> Stretch:
        trace = self.stretches[self.stretch_index[first]].trace
        return Stretch(trace, int(self.frame_numbers[first]), int(self.frame_numbers[last]))

    def stretches_of(self, chosen: Mask) -> list[Stretch]:
        """The unbroken runs of those frames."""
        frames = np.flatnonzero(chosen)
        breaks = np.flatnonzero((np.diff(frames) > 1) | (np.diff(self.stretch_index[frames]) > 0))
        runs = np.split(frames, breaks + 1)
        return [self.stretch(run[0], run[-1]) for run in runs if len(run) > 1]

    def nearest_frames(self, distances: Floats) -> Indices:
        return np.searchsorted(self._midpoints, distances)

    def path_pose(self, distances: Floats) -> Pose:
        frames = self.nearest_frames(distances)
        return self.poses.take(frames).then(
            arc(self.curvatures[frames], distances - self.distances[frames])
        )

    def curvature_at(self, distances: Floats) -> Floats:
        return np.asarray(self.curvatures[self.nearest_frames(distances)])

    def speed_at(self, distances: Floats) -> Floats:
        return np.asarray(self.speeds[self.nearest_frames(distances)])

    def pose(self, placement: Placement) -> Pose:
        return placement.pose(self.path_pose)

    def offset_to_frames(self, placement: Placement) -> tuple[Indices, Pose]:
        """Each car's nearest frame, and its pose as seen from where that frame was taken."""
        frames = self.nearest_frames(placement.distance)
        return frames, self.pose(placement).seen_from(self.poses.take(frames))

    def place(self, pose: Pose, near: Floats) -> Placement:
        """The inverse of `pose`, for cars known to be about `near` along the road."""
        distances = near + pose.seen_from(self.path_pose(near)).x
        relative = pose.seen_from(self.path_pose(distances))
        return Placement(distances + relative.x, relative.y, relative.heading)

    def pursuit_curvature(self, placement: Placement, look_ahead: float) -> Floats:
        return placement.pursuit(self.path_pose, look_ahead)
