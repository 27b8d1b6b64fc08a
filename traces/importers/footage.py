"""A user's video: which frames it shows, when, and their pictures."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from ...runtime.arrays import Floats, Pixels
from ...runtime.errors import TraceError
from ...runtime.orientation import Orientation
from ..avi import frames_elapsed, picture_stamps
from ..containers import open_video

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".ts", ".mts", ".m2ts"),
    *(".h264", ".264", ".hevc", ".h265", ".265", ".mjpeg", ".mjpg"),
)
_BARE_STREAMS = ("h264", "hevc", "mjpeg")  # FFmpeg makes up any times that it gives these


class Footage:
    """A video that was cut without re-encoding starts with `hidden` frames, which no player shows."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_video(path, None) as container:
            stream = container.streams.video[0]
            packets = [(p.pts, p.dts, p.is_discard) for p in container.demux(stream) if p.size]
            stamps = [shown for shown, _, _ in packets]
            is_avi = container.format.name == "avi"
            if is_avi:  # it knows only when a packet is decoded
                decoded = np.array([decoded for _, decoded, _ in packets])
                stamps = picture_stamps(decoded, stream.codec_context.reorder_depth).tolist()
            timed = None not in stamps and container.format.name not in _BARE_STREAMS
            self.tick = float(stream.time_base or 0) if timed else 0.0  # s; 0 if it has no times
            self._counted = not self.tick or (is_avi and stream.codec_context.has_b_frames)
        if not packets:
            raise TraceError(f"{path} holds no frames. Copy it again.")
        self.stamps = (
            sorted(each or 0 for each in stamps) if self.tick else list(range(len(stamps)))
        )
        self.hidden = 0
        if not self._counted:
            self.hidden = next((place for place, _ in self._decoded()), -1)
            if self.hidden < 0:
                raise TraceError(
                    f"No frame of {path} can be decoded. Copy it again, or cut it at a key frame."
                )
            last = max((s or 0 for s, _, discarded in packets if not discarded), default=0)
            if not is_avi:
                self.stamps = [stamp for stamp in self.stamps if stamp <= last]

    def seconds(self, rate: float | None) -> Floats:
        """From the first frame that is shown to each: by the video's clock, or else at `rate`."""
        stamps = np.array(self.stamps)
        times = frames_elapsed(stamps) / rate if rate else stamps * self.tick
        return np.asarray(times - times[self.hidden], float)

    def frames(self, times: dict[int, float]) -> Iterator[tuple[float, Pixels | None]]:
        """Those whose places have `times`, upright."""
        converter, orientation = av.video.reformatter.VideoReformatter(), None
        for place, frame in self._decoded():
            if place in times and not frame.is_corrupt:
                orientation = orientation or Orientation.of_video(frame)
                picture = converter.reformat(frame, format="rgb24").to_ndarray()
                yield times.pop(place), orientation.upright(np.ascontiguousarray(picture))
        yield from ((time, None) for time in times.values())

    def _decoded(self) -> Iterator[tuple[int, av.VideoFrame]]:
        """By timestamp where there are any, so that a damaged frame does not shift those after it."""
        places, count = {stamp: place for place, stamp in enumerate(self.stamps)}, 0
        with open_video(self.path, None) as container:
            for packet in container.demux(video=0):
                with contextlib.suppress(*(() if self._counted else (av.InvalidDataError,))):
                    for frame in packet.decode():
                        if (
                            place := count if self._counted else places.get(frame.pts or 0)
                        ) is not None:
                            yield place, frame
                        count += 1
        if self._counted and 0 < count < len(self.stamps) - 1:  # the last may have been cut short
            raise TraceError(
                f"Only {count} of the {len(self.stamps)} frames in {self.path} can be decoded, and "
                "it does not say which. Cut it at a key frame, or encode it again as MP4."
            )
