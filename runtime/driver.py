"""The Driver contract: frames in, commands out, wherever the model runs."""

import abc
import itertools
import time
from collections.abc import Callable, Sequence, Sized
from typing import TypeVar

import msgspec
import numpy as np

from .arrays import Pixels
from .camera import VIEW_SHAPE
from .command import Command, FrameInfo
from .engines import EngineSpec
from .errors import FrameError
from .manifest import Manifest, Precision
from .preprocess import Channels, preprocess
from .safety import Streams

Clock = Callable[[], float]
_Self = TypeVar("_Self", bound="Driver")


class Deployment(msgspec.Struct, frozen=True):
    """Exactly what answers the frames. Every score and timing records it."""

    manifest: Manifest
    engine: EngineSpec
    engine_version: str
    checksum: str  # of the variant's file
    identity: str  # "CROP-MODEL": a view made for one deployment suits any with the same CROP


class Measured(msgspec.Struct, frozen=True, kw_only=True):
    """The part of every result that says what gave it."""

    architecture: str
    trained: bool
    checksum: str
    engine: str
    engine_version: str
    precision: Precision
    threads: int

    @property
    def title(self) -> str:
        return self.architecture if self.trained else f"{self.architecture} (untrained)"

    @classmethod
    def of(cls, deployment: Deployment) -> "Measured":
        return Measured(
            architecture=deployment.manifest.provenance.architecture,
            trained=deployment.manifest.trained,
            checksum=deployment.checksum,
            engine=deployment.engine.name,
            engine_version=deployment.engine_version,
            precision=deployment.engine.precision,
            threads=deployment.engine.threads,
        )


class Driver(abc.ABC):
    """Use one driver from one thread at a time."""

    def __init__(self, deployment: Deployment, channels: Channels, clock: Clock) -> None:
        if channels not in ("rgb", "bgr"):
            raise FrameError(f'channels must be "rgb" or "bgr", not {channels!r}.')
        self.deployment = deployment
        self.channels = channels
        self.stage_seconds: dict[str, float] = {}  # where the latest call's time went
        self.streams = Streams(*deployment.manifest.handling)
        self.clock = clock
        self._frame_ids = itertools.count()

    def steer(
        self, frame: Pixels, *, captured_at: float | None = None, speed: float | None = None
    ) -> Command:
        """The command for one frame.

        `captured_at` is on the driver's clock (`time.monotonic` by default); `speed` is in m/s.
        """
        started, handed_over = time.perf_counter(), self.clock()
        view = preprocess(frame, self.deployment.manifest.camera, self.channels)
        info = self._info("", handed_over, captured_at, speed)
        self.stage_seconds = {"preprocess": time.perf_counter() - started}
        return self.answer(view[None], (info,), realtime=True)[0]

    def miss(self, reason: str = "no frame came", *, speed: float | None = None) -> Command:
        """In place of `steer`, when a frame is due and the camera gave none: `held`, then `fault`."""
        info = FrameInfo("", next(self._frame_ids), self.clock(), 0.0, speed)
        return self.streams.get("").miss(reason, info)

    def steer_batch(
        self,
        frames: Sequence[Pixels] | Pixels,
        *,
        streams: Sequence[str],
        captured_at: Sequence[float | None] | None = None,
        speed: Sequence[float | None] | None = None,
        now: float | None = None,
        delay: float | None = None,
    ) -> list[Command]:
        """One command per frame; each frame belongs to the named stream, which keeps its own state.

        A simulator passes its own time as `now`. Wall time then plays no part: there is no deadline.
        `delay` is the steering's dead time in seconds, where it is not the bundle's.
        """
        count = len(frames)
        given = [each for each in (streams, captured_at, speed) if each is not None]
        if any(not isinstance(each, Sized) or len(each) != count for each in given):
            raise FrameError("streams, captured_at and speed need one entry for each frame.")
        started = time.perf_counter()
        handed_over = self.clock() if now is None else now
        views = np.empty((count, *VIEW_SHAPE), np.uint8)
        infos = []
        for index in range(count):
            views[index] = preprocess(frames[index], self.deployment.manifest.camera, self.channels)
            stamp = None if captured_at is None else captured_at[index]
            own_speed = None if speed is None else speed[index]
            infos.append(self._info(str(streams[index]), handed_over, stamp, own_speed, delay))
        self.stage_seconds = {"preprocess": time.perf_counter() - started}
        return self.answer(views, infos, realtime=now is None)

    def _info(
        self,
        stream: str,
        now: float,
        captured_at: float | None,
        speed: float | None,
        delay: float | None = None,
    ) -> FrameInfo:
        taken = float(now if captured_at is None else captured_at)
        speed, delay = (None if each is None else float(each) for each in (speed, delay))
        return FrameInfo(stream, next(self._frame_ids), taken, float(now) - taken, speed, delay)

    @abc.abstractmethod
    def answer(self, views: Pixels, infos: Sequence[FrameInfo], *, realtime: bool) -> list[Command]:
        """Commands for preprocessed views."""

    @abc.abstractmethod
    def training_view(self) -> Pixels:
        """A typical view of the road that the model knows, as RGB."""

    def close(self) -> None:  # noqa: B027  (only drivers that hold a connection have work here)
        """Release what the driver holds."""

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
