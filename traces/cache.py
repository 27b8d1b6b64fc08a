"""A trace's frames, decoded once and kept on disk at the model's scale.

Each cached image is the model's view of the frame, inside a margin for views from off the path.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ..runtime.arrays import Indices, Pixels
from ..runtime.camera import VIEW_HEIGHT, VIEW_WIDTH, Camera
from ..runtime.errors import TraceError
from ..runtime.preprocess import preprocess, shrink
from ..runtime.progress import Progress, silent
from ..runtime.storage import cache_folder
from .cache_files import SUFFIX, make_room, map_images, write_images
from .jobs import Advance, run_jobs
from .trace import VIDEO_FILE, Trace
from .video import check_video_whole, read_frames

_CACHE_FORMAT = 2


class Margins(msgspec.Struct, frozen=True):
    """In the view's pixels."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def around(cls, camera: Camera) -> "Margins":
        """As much as a car about to crash can see, where the frame has that much."""
        roi = camera.region_of_interest
        return cls(
            min(8, roi.top * VIEW_HEIGHT // roi.height),
            min(80, roi.left * VIEW_WIDTH // roi.width),
            min(24, (camera.height - roi.bottom) * VIEW_HEIGHT // roi.height),
            min(80, (camera.width - roi.right) * VIEW_WIDTH // roi.width),
        )

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return self.top + VIEW_HEIGHT + self.bottom, self.left + VIEW_WIDTH + self.right, 3


def cached_image(frame: Pixels, camera: Camera, margins: Margins) -> Pixels:
    roi = camera.region_of_interest
    down, across = frame.shape[0] / camera.height, frame.shape[1] / camera.width
    row_step, column_step = roi.height / VIEW_HEIGHT, roi.width / VIEW_WIDTH
    top = round((roi.top - margins.top * row_step) * down)
    bottom = round((roi.bottom + margins.bottom * row_step) * down)
    left = round((roi.left - margins.left * column_step) * across)
    right = round((roi.right + margins.right * column_step) * across)
    height, width, _ = margins.image_shape
    image = shrink(frame[top:bottom, left:right], width, height)
    # The margin may be a fraction of a pixel out; the middle must be exactly what serving sees.
    middle = image[margins.top :, margins.left :][:VIEW_HEIGHT, :VIEW_WIDTH]
    middle[...] = preprocess(frame, camera, "rgb")
    return image


@dataclass(frozen=True, eq=False)
class FrameCache:
    images: Pixels  # mapped from disk
    frame_numbers: Indices  # of each image


def frame_caches(traces: Sequence[Trace], progress: Progress = silent) -> list[FrameCache]:
    """Decodes the traces that are not cached yet, or whose cache is damaged, several at a time."""
    entries = [_Entry.of(trace) for trace in traces]
    images = {entry: map_images(entry.path, entry.shape) for entry in entries}
    missing = [entry for entry in entries if images[entry] is None]
    make_room(cache_folder("frames"), sum(math.prod(entry.shape) for entry in missing))

    def decode(entry: _Entry, advance: Advance) -> None:
        write_images(entry.path, _decoded(entry, advance))
        images[entry] = map_images(entry.path, entry.shape)

    total = sum(len(entry.numbers) for entry in missing)
    run_jobs(decode, missing, "Decoding frames", total, progress)
    caches = []
    for entry in entries:
        if (mapped := images[entry]) is None:
            raise TraceError(f"{entry.path} was spoilt as soon as it was written. Check the disk.")
        caches.append(FrameCache(mapped, entry.numbers))
    return caches


@dataclass(frozen=True, eq=False)
class _Entry:
    trace: Trace
    numbers: Indices
    shape: tuple[int, ...]
    path: Path

    @classmethod
    def of(cls, trace: Trace) -> "_Entry":
        numbers = trace.motion.frame_numbers[trace.motion.usable]
        video = (trace.folder / VIDEO_FILE).stat()
        key = [_CACHE_FORMAT, trace.fingerprint, video.st_size, video.st_mtime_ns, trace.camera]
        key += [trace.recorded_by] if trace.recorded_by else []
        name = hashlib.sha256(msgspec.json.encode(key) + numbers.tobytes()).hexdigest()[:32]
        shape = (len(numbers), *Margins.around(trace.camera).image_shape)
        return cls(trace, numbers, shape, cache_folder("frames") / f"{name}{SUFFIX}")


def _decoded(entry: _Entry, advance: Advance) -> Iterator[Pixels]:
    check_video_whole(entry.trace)
    camera = entry.trace.camera
    margins = Margins.around(camera)
    for frame in read_frames(entry.trace, entry.numbers):
        yield cached_image(frame, camera, margins)
        advance(1)
