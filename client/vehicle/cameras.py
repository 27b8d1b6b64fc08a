"""A V4L2 device, an RTSP stream or a video file, read so that only the newest frame waits."""

import contextlib
import math
import re
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import av
from av.container import InputContainer

from ...runtime.arrays import Pixels
from ...runtime.camera import Camera
from ...runtime.errors import FrameError, SourceError
from ...runtime.orientation import Orientation
from ...runtime.pacing import FRAME_RATE
from ...runtime.preprocess import check_frame_size

OPEN_TIMEOUT = 10.0  # s
READ_TIMEOUT = 2.0
_RETRY_PAUSE = 0.25
_CLOCK_DRIFT = 0.001  # s per s that a camera's clock may lose on ours
_HOPELESS_LAG = 2.0  # s; opening the stream again is quicker than catching up


@dataclass(frozen=True)
class Captured:
    number: int  # a gap means that frames were passed over
    captured_at: float  # on time.monotonic
    pixels: Pixels  # RGB


class FrameSource(Protocol):
    period: float  # s
    problem: str  # why no frames are coming, if that is known
    ended: bool

    def take(self, timeout: float) -> Captured | None: ...


class CaptureClock:
    """Puts a stream's timestamps on our clock, so that a frame that sat in a buffer shows its age.

    The quickest frame so far counts as having had no delay.
    """

    def __init__(self) -> None:
        self._offset, self._arrived = math.inf, math.inf

    def captured_at(self, stamp: float, arrived: float) -> float:
        if 0 <= arrived - stamp < _HOPELESS_LAG and self._offset in (0, math.inf):
            self._offset = 0  # V4L2 stamps frames on our own clock
        else:
            drifted = self._offset + _CLOCK_DRIFT * max(arrived - self._arrived, 0)
            self._offset = min(drifted, arrived - stamp)
        self._arrived = arrived
        return stamp + self._offset


class VideoCamera:
    def __init__(self, source: str, camera: Camera, options: Mapping[str, str]) -> None:
        self._source, self._name = source, re.sub(r"//.*@", "//", source)  # without its password
        self._format, defaults = _kind(source, self._name, camera)
        if self._format != "rtsp":  # FFmpeg takes what stands before a colon for a protocol
            self._source = str(Path(source).absolute())
        self._camera = camera
        self._options = defaults | dict(options)
        self.period, self.problem, self.ended = 1 / FRAME_RATE, "", False
        self._newest: Captured | None = None
        self._count = 0
        self._changed, self._stopping = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._keep_reading, daemon=True)

    def start(self) -> None:
        self._thread.start()
        with self._changed:
            self._changed.wait_for(lambda: self._count or self.problem or self.ended, OPEN_TIMEOUT)
            if not self._count:
                raise SourceError(
                    f"{self._name} gives no frames: {self.problem or 'none came'}. Check --camera."
                )
            first = self._newest
        try:
            if first is not None:
                check_frame_size(first.pixels.shape[1], first.pixels.shape[0], self._camera)
        except FrameError as problem:
            raise SourceError(
                f"{problem} A device takes another size with --camera-option video_size=WxH."
            ) from None

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(READ_TIMEOUT)

    def take(self, timeout: float) -> Captured | None:
        with self._changed:
            self._changed.wait_for(lambda: self._newest is not None, timeout)
            frame, self._newest = self._newest, None
            self.ended = frame is None and not self._thread.is_alive()
        return frame

    def _keep_reading(self) -> None:
        """A live source is opened again whenever it fails. A file plays once."""
        while not self._stopping.is_set():
            try:
                timeout = (OPEN_TIMEOUT, READ_TIMEOUT)
                with av.open(
                    self._source, "r", self._format, self._options, timeout=timeout
                ) as container:
                    problem = self._read(container)
            except (av.FFmpegError, OSError) as error:
                problem = str(error.strerror)
            with self._changed:
                self.problem = problem
                self._changed.notify_all()
            if self._format is None:
                return
            self._stopping.wait(_RETRY_PAUSE)

    def _read(self, container: InputContainer) -> str:
        if not container.streams.video:
            return "it holds no video"
        stream, clock, start = container.streams.video[0], CaptureClock(), None
        self.period = min(max(1 / float(stream.guessed_rate or FRAME_RATE), 0.01), 0.1)
        converter = av.video.reformatter.VideoReformatter()
        for index, frame in enumerate(_whole_frames(container, stream)):
            arrived = time.monotonic()
            if not index:
                orientation = Orientation.of_video(frame)
            pixels = orientation.upright(converter.reformat(frame, format="rgb24").to_ndarray())
            if self._format is None:
                stamp = index * self.period if frame.time is None else frame.time
                start = time.monotonic() - stamp if start is None else start
                captured_at = start + stamp
                self._stopping.wait(captured_at - time.monotonic())
            else:
                captured_at = (
                    arrived if frame.time is None else clock.captured_at(frame.time, arrived)
                )
                if arrived - captured_at > _HOPELESS_LAG:
                    return "it has fallen behind"
            if self._stopping.is_set():
                break
            with self._changed:
                self._newest, self.problem = Captured(self._count, captured_at, pixels), ""
                self._count += 1
                self._changed.notify_all()
        return "" if self._format is None and self._count else "the stream ended"


def _whole_frames(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    """Left alone, a decoder makes up the missing part of a frame and says nothing."""
    stream.codec_context.options = {"err_detect": "explode"}
    for packet in container.demux(stream):
        with contextlib.suppress(av.InvalidDataError):
            yield from (frame for frame in packet.decode() if not frame.is_corrupt)


def _kind(source: str, name: str, camera: Camera) -> tuple[str | None, dict[str, str]]:
    """FFmpeg's format for a live source, or None for a file; and the options that suit it."""
    if source.startswith(("rtsp://", "rtsps://")):
        # A lost UDP packet smears the picture unseen. Over TCP it makes the frame late, which shows.
        eager = {"fflags": "nobuffer", "flags": "low_delay", "analyzeduration": "500000"}
        return "rtsp", {"rtsp_transport": "tcp", "allowed_media_types": "video"} | eager
    if Path(source).is_char_device():
        return "v4l2", {"video_size": f"{camera.width}x{camera.height}"}
    if Path(source).is_file():
        return None, {"protocol_whitelist": "file"}  # a playlist must not lead elsewhere
    raise SourceError(
        f"There is no camera {name}. Give --camera /dev/video0, rtsp://HOST/PATH, or a video file."
    )


@contextlib.contextmanager
def open_camera(
    source: str, camera: Camera, options: Mapping[str, str] | None = None
) -> Iterator[FrameSource]:
    """Waits for the first frame. `options` are FFmpeg's."""
    video = VideoCamera(source, camera, options or {})
    try:
        video.start()
        yield video
    finally:
        video.stop()
