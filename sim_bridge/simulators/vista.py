"""The Simulator contract on VISTA, with one process for each car."""

import contextlib
import ctypes.util
import importlib.util
import multiprocessing
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...runtime.arrays import Floats, Indices, Pixels
from ...runtime.children import calling, child_process
from ...runtime.errors import MissingExtraError, SettingError, TraceError
from ...runtime.hardware import usable_cores
from ...runtime.poses import Pose
from ...traces.video import check_video_whole
from ..road import Placement, Road
from .base import Setup, register
from .recorded import RoadSimulator, road_for

_MAX_CARS = 8  # each process takes about a gigabyte
_MODULES = (
    "vista",
    "ffio",
    "pyrender",
    "shapely",
    "descartes",
    "scipy",
    "h5py",
    "matplotlib",
    "torch",
)
_LIBRARIES = {"EGL": "libegl1", "EGL_mesa": "libegl-mesa0 libgl1-mesa-dri", "GLU": "libglu1-mesa"}


@register
class VistaSimulator(RoadSimulator):
    name, views_title = "vista", "vista's"
    fills_border, border = True, "with its border filled"

    def __init__(self, road: Road, cars: int = _MAX_CARS) -> None:
        if road.vehicle.scale != 1:
            raise TraceError("VISTA drives only full-size cars. Leave out --sim.")
        for trace in road.traces:
            check_video_whole(trace)  # or VISTA would wait for ever for the missing frames
        super().__init__(road, min(cars, usable_cores(), _MAX_CARS))
        self._outside, self._views = 0.0, 0
        with contextlib.ExitStack() as stack:
            self._pipes = [self._start_worker(stack) for _ in range(self.cars_at_once)]
            self._replies(self._pipes)
            self._workers = stack.pop_all()

    @classmethod
    def obstacle(cls) -> str:
        absent = [name for name in _MODULES if importlib.util.find_spec(name) is None]
        packages = [] if shutil.which("ffmpeg") else ["ffmpeg"]
        packages += [
            each for name, each in _LIBRARIES.items() if not ctypes.util.find_library(name)
        ]
        lacking = [str(MissingExtraError(absent[0], "vista"))] if absent else []
        if packages:
            lacking.append(
                f"VISTA lacks system packages. On Debian: apt install {' '.join(packages)}"
            )
        return "; and ".join(lacking)

    @classmethod
    def open(cls, setup: Setup) -> "VistaSimulator":
        if setup.exact:
            raise SettingError("VISTA only warps recorded frames. Leave out --exact or --sim.")
        road = road_for(setup)
        if remounted := [trace.folder for trace in road.traces if trace.recorded_by]:
            raise TraceError(
                f"The camera of {remounted[0]} is mounted otherwise than the model's, which VISTA "
                "cannot allow for. Leave out --sim."
            )
        setup.progress("Starting VISTA", 0, 1)
        started = cls(road, setup.episodes)
        setup.progress("Starting VISTA", 1, 1)
        return started

    def close(self) -> None:
        self._workers.close()

    def _start_worker(self, stack: contextlib.ExitStack) -> Any:
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            command = calling("steerline.sim_bridge.real_vista.worker:serve", str(theirs.fileno()))
            stack.enter_context(
                child_process(command, stdout=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
            )
        stack.enter_context(ours)
        ours.send(([str(trace.folder.resolve()) for trace in self.road.traces], self.road.camera))
        return ours

    def call(self, name: str, cars: Indices, arguments: Iterable[Sequence[object]]) -> list[Any]:
        """A method of `VistaCar`, on those cars at once."""
        pipes = [self._pipes[car] for car in cars.tolist()]
        for pipe, own in zip(pipes, arguments, strict=True):
            pipe.send((name, own))
        return self._replies(pipes)

    def _replies(self, pipes: list[Any]) -> list[Any]:
        try:
            replies = [pipe.recv() for pipe in pipes]
        except (EOFError, ConnectionError):
            replies = [(None, "its process ended")]
        for _, problem in replies:
            if problem:
                raise TraceError(
                    f"VISTA failed: {problem}. It reads only plain comma-separated tables and a "
                    "params.xml with every property; `steerline doctor` checks its libraries."
                )
        return [result for result, _ in replies]

    def reset(self, starts: Placement) -> None:
        road, (frames, offset) = self.road, self.road.offset_to_frames(starts)
        self.placement = Placement(*(values.copy() for values in starts))
        self._bounds = road.stretch_bounds()[road.stretch_index[frames]]
        places = road.trace_index[frames].tolist(), road.frame_numbers[frames].tolist()
        cars = np.arange(len(frames))
        self._follow(
            cars, self.call("reset", cars, zip(*places, np.array(offset).T.tolist(), strict=True))
        )

    def step(self, cars: Indices, curvatures: Floats, speeds: Floats, seconds: float) -> None:
        actions = [
            (*own, seconds) for own in zip(curvatures.tolist(), speeds.tolist(), strict=True)
        ]
        self._follow(cars, self.call("step", cars, actions))

    def _follow(self, cars: Indices, states: list[Any]) -> None:
        """Where VISTA says that the cars are, in our terms."""
        road = self.road
        for car, (number, near, _) in zip(cars.tolist(), states, strict=True):
            first, end = self._bounds[car]
            frame = first + np.searchsorted(road.frame_numbers[first : end - 1], [number])
            pose = road.poses.take(frame).then(Pose(*np.array([near]).T))
            for kept, new in zip(
                self.placement, road.place(pose, road.distances[frame]), strict=True
            ):
                kept[car] = new[0]

    def views(self, cars: Indices) -> Pixels:
        views, shares = zip(
            *self.call("view", cars, [(self.fills_border,)] * len(cars)), strict=True
        )
        self._outside, self._views = self._outside + sum(shares), self._views + len(shares)
        self.outside_share = self._outside / self._views
        self.description = (
            f"VISTA drove, and warped the nearest recorded frame, {self.border}. Of the view, "
            f"{self.outside_share:.1%} lay outside the recording. The clips are redrawn from its poses."
        )
        return np.stack(views)


@register
class RawVistaSimulator(VistaSimulator):
    name, views_title = "vista-raw", "vista-raw's"
    fills_border, border = False, "keeping its black border"
