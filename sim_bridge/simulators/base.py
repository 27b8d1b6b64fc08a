"""The Simulator contract."""

import abc
import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol, TypeVar

from ...runtime.arrays import Floats, Indices, Pixels
from ...runtime.camera import Camera, Vehicle
from ...runtime.errors import SettingError, SteerlineError, no_such
from ...runtime.manifest import Manifest
from ...runtime.poses import Pose
from ...runtime.progress import Progress
from ...traces import Places
from ..road import Placement


class Course(Protocol):
    """Stretches of road on one axis of distance. A recorded `Road` is one."""

    camera: Camera
    vehicle: Vehicle
    starts: Floats
    ends: Floats

    def curvature_at(self, distances: Floats) -> Floats: ...

    def path_pose(self, distances: Floats) -> Pose:
        """The middle of the lane. Each stretch may have axes of its own."""


@dataclass(frozen=True)
class Setup:
    """What a drive asks of its simulator."""

    manifest: Manifest
    traces: Places
    held_out: bool
    exact: bool
    episodes: int
    progress: Progress


class Simulator(abc.ABC):
    """Many cars at once. `cars` indexes the starts of the latest reset."""

    name: ClassVar[str]  # for --sim
    views_title: ClassVar[str] = "simulated"  # as in "warped views"
    description: str = ""  # for the report: who drove, and how the views were made
    drives_traces: ClassVar[bool] = False  # if not, it has a world of its own
    slow: ClassVar[bool] = True  # then even the controls show their progress
    exact: ClassVar[bool] = False  # every view is rendered from the car's true pose
    outside_share: float | None = None  # of the views so far, how much lay outside a recording

    course: Course
    placement: Placement  # of every car; `reset` and `step` keep it
    cars_at_once: int = 1

    @functools.cached_property
    def conditions(self) -> Sequence[str]:
        """Of each stretch."""
        return [self.name] * len(self.course.starts)

    @functools.cached_property
    def stretch_names(self) -> Sequence[str]:
        return [f"stretch {number + 1}" for number in range(len(self.course.starts))]

    @classmethod
    def obstacle(cls) -> str:
        """Why it cannot run on this machine, or "" if it can."""
        return ""

    @classmethod
    @abc.abstractmethod
    def open(cls, setup: Setup) -> "Simulator": ...

    def close(self) -> None:  # noqa: B027  (only those with processes of their own have work here)
        """Afterwards it no longer drives, but still describes its course and draws `scenes`."""

    @abc.abstractmethod
    def reset(self, starts: Placement) -> None: ...

    @abc.abstractmethod
    def step(self, cars: Indices, curvatures: Floats, speeds: Floats, seconds: float) -> None:
        """Move those cars on, each at its curvature and its speed."""

    @abc.abstractmethod
    def views(self, cars: Indices) -> Pixels: ...

    def recorded_speeds(self, distances: Floats) -> Floats | None:
        """The recorded driver's, in a world that had one."""
        return None

    def trained_on_share(self, starts: Floats, ends: Floats, setup: Setup) -> float:
        """Of the road between those distances, how much the model's training saw."""
        return 0.0

    def scenes(self, placement: Placement, size: tuple[int, int]) -> Iterator[Pixels]:
        """The camera's whole frames from those places, for the report's clips. It may give none."""
        return iter(())


_Kind = TypeVar("_Kind", bound=type[Simulator])
SIMULATORS: dict[str, type[Simulator]] = {}


def register(kind: _Kind) -> _Kind:
    if kind.name in SIMULATORS:
        raise SettingError(f"The name {kind.name!r} is taken. Give {kind.__name__} another.")
    SIMULATORS[kind.name] = kind
    return kind


def open_simulator(name: str, setup: Setup) -> "contextlib.closing[Simulator]":
    if name not in SIMULATORS:
        raise no_such("simulator", name, SIMULATORS)
    kind = SIMULATORS[name]
    if obstacle := kind.obstacle():
        raise SteerlineError(obstacle)
    if not kind.drives_traces and (setup.traces or setup.held_out or setup.exact):
        raise SettingError(
            f"{name} has a world of its own. Leave out --traces, --held-out and --exact."
        )
    return contextlib.closing(kind.open(setup))
