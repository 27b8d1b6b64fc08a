"""A trace's frames, decoded once and kept on disk at the model's scale.

Each cached image is the model's view of the frame, inside a margin for views from off the path.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from ..runtime.arrays import Indices, Pixels
from ..runtime.camera import VIEW_HEIGHT, VIEW_WIDTH, Camera
from ..runtime.preprocess import preprocess, shrink
from ..runtime.progress import Progress, silent
from ..runtime.storage import cache_folder, staged_file
from .trace import VIDEO_FILE, Trace
from .video import read_frames

_CACHE_FORMAT = 1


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

    @classmethod
    def of(cls, trace: Trace, progress: Progress = silent) -> "FrameCache":
        numbers = trace.motion.frame_numbers[trace.motion.usable]
        shape = (len(numbers), *Margins.around(trace.camera).image_shape)
        path = _cache_path(trace, numbers)
        if not path.exists() or path.stat().st_size != np.prod(shape):
            _decode(trace, numbers, path, progress)
        return cls(np.asarray(np.memmap(path, np.uint8, "r", shape=shape)), numbers)


def _cache_path(trace: Trace, numbers: Indices) -> Path:
    video = (trace.folder / VIDEO_FILE).stat()
    key = [_CACHE_FORMAT, trace.fingerprint, video.st_size, video.st_mtime_ns, trace.camera]
    name = hashlib.sha256(msgspec.json.encode(key) + numbers.tobytes()).hexdigest()[:32]
    return cache_folder("frames") / f"{name}.rgb"


def _decode(trace: Trace, numbers: Indices, path: Path, progress: Progress) -> None:
    margins = Margins.around(trace.camera)
    with staged_file(path) as partial, partial.open("wb") as file:
        for done, frame in enumerate(read_frames(trace, numbers), 1):
            file.write(cached_image(frame, trace.camera, margins).data)
            progress(f"Decoding {trace.folder.name}", done, len(numbers))
