"""Frames as the same camera would have taken them from a slightly different mounting."""

import functools
import math
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from ..runtime.arrays import Floats, Pixels
from ..runtime.camera import Camera

MAX_ANGLE = math.radians(10)
MAX_HEIGHT_CHANGE = 0.2  # as a share


def unbridgeable(recorded_by: Camera, wanted: Camera) -> list[str]:
    """The fields in which the two differ by more than a mounting does from one day to the next."""
    slack = dict.fromkeys(("pitch", "yaw", "roll"), MAX_ANGLE)
    slack["mount_height"] = MAX_HEIGHT_CHANGE * wanted.mount_height
    return [
        name
        for name in wanted.differences(recorded_by)
        if name != "region_of_interest"
        and (
            name not in slack
            or abs(getattr(wanted, name) - getattr(recorded_by, name)) > slack[name]
        )
    ]


def reaimed(frames: Iterable[Pixels], recorded_by: Camera, wanted: Camera) -> Iterator[Pixels]:
    """A turn is exact. A change of height is exact for a flat road, and leaves the sky alone."""
    for frame in frames:
        sources = _sources(recorded_by, wanted, frame.shape[1], frame.shape[0])
        yield cv2.remap(frame, *sources, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@functools.lru_cache(maxsize=8)
def _sources(recorded_by: Camera, wanted: Camera, width: int, height: int) -> tuple[Floats, Floats]:
    to_frame = wanted.whole_frame.from_picture(width, height)
    scale, corner = to_frame.diagonal()[:2], to_frame[:2, 2]
    pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1) * scale + corner
    to_ray = wanted.pixel_to_ray()
    rays = wanted.undistorted(pixels) @ to_ray[:, :2].T + to_ray[:, 2]
    rays[..., 2] *= np.where(rays[..., 2] < 0, recorded_by.mount_height / wanted.mount_height, 1)
    ideal = rays @ np.linalg.inv(recorded_by.pixel_to_ray()).T
    found = recorded_by.distorted(ideal[..., :2] / np.maximum(ideal[..., 2:], 1e-9))
    across, down = np.moveaxis((found - corner) / scale, -1, 0).astype(np.float32, order="C")
    return across, down
