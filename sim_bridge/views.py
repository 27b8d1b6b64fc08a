"""View synthesis: the nearest recorded frame, warped to the car's pose over a flat road."""

from typing import Protocol

import cv2
import numpy as np

from ..runtime.arrays import Floats, Indices, Mask, Pixels
from ..runtime.camera import VIEW_HEIGHT, VIEW_SHAPE, VIEW_WIDTH, Camera
from ..runtime.progress import Progress, silent
from ..traces.cache import FrameCache, Margins
from .poses import Pose
from .road import Placement, Road

_SAMPLING = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
# Never black: a network can read its pose from the shape of an empty border, and ignore the road.
BORDER = cv2.BORDER_REPLICATE


class ViewSource(Protocol):
    def views(self, placement: Placement) -> Pixels:
        """What the model would see from each placement: uint8 [N,48,160,3], RGB."""


def view_warps(camera: Camera, offset: Pose, mirrored: Mask | None = None) -> tuple[Floats, Floats]:
    """Homographies [N,3,3] from the view at `offset` to the recorded view: for ground, and for sky.

    A mirrored view shows the world reflected in the car's centre line, through the same camera.
    """
    to_ray = camera.pixel_to_ray() @ camera.view_to_frame()
    cos, sin = np.cos(offset.heading), np.sin(offset.heading)
    side = 1.0 if mirrored is None else np.where(mirrored, -1.0, 1.0)
    turn = np.zeros((len(cos), 3, 3))
    turn[:, 0, 0], turn[:, 0, 1] = cos, -sin * side
    turn[:, 1, 0], turn[:, 1, 1] = sin, cos * side
    turn[:, 2, 2] = 1
    # A ray d meets the ground at d·h/−d_z, so a shift moves it in proportion to d_z.
    turn_and_shift = turn.copy()
    turn_and_shift[:, 0, 2] = -offset.x / camera.mount_height
    turn_and_shift[:, 1, 2] = -offset.y / camera.mount_height
    from_ray = np.linalg.inv(to_ray)
    return from_ray @ turn_and_shift @ to_ray, from_ray @ turn @ to_ray


def sky_mask(camera: Camera) -> Mask:
    """The view's pixels above the horizon, cut off below the last row that has one."""
    upward = (camera.pixel_to_ray() @ camera.view_to_frame())[2]
    rows, columns = np.mgrid[:VIEW_HEIGHT, :VIEW_WIDTH]
    mask = upward[0] * columns + upward[1] * rows + upward[2] >= 0
    return np.asarray(mask[: np.flatnonzero(mask.any(axis=1)).max(initial=-1) + 1])


class ViewSynthesis:
    def __init__(self, road: Road, progress: Progress = silent) -> None:
        self.road = road
        caches = [FrameCache.of(trace, progress) for trace in road.traces]
        self._images = [cache.images for cache in caches]
        self._rows: Indices = np.empty(len(road.frame_numbers), np.int64)
        for index, cache in enumerate(caches):
            own = road.trace_index == index
            self._rows[own] = np.searchsorted(cache.frame_numbers, road.frame_numbers[own])
        margins = Margins.around(road.camera)
        self._to_cache = np.array([[1.0, 0, margins.left], [0, 1, margins.top], [0, 0, 1]])
        self._sky = sky_mask(road.camera).astype(np.uint8)

    def views(self, placement: Placement, mirrored: Mask | None = None) -> Pixels:
        road = self.road
        frames = road.nearest_frames(placement.distance)
        offset = road.pose(placement).seen_from(road.poses.take(frames))
        ground, sky = (self._to_cache @ warp for warp in view_warps(road.camera, offset, mirrored))
        views = np.empty((len(frames), *VIEW_SHAPE), np.uint8)
        sky_rows = len(self._sky)
        sources = zip(road.trace_index[frames].tolist(), self._rows[frames].tolist(), strict=True)
        for index, (trace, row) in enumerate(sources):
            image, view = self._images[trace][row], views[index]
            cv2.warpPerspective(
                image, ground[index], (VIEW_WIDTH, VIEW_HEIGHT), view, _SAMPLING, BORDER
            )
            if sky_rows:
                far = cv2.warpPerspective(
                    image, sky[index], (VIEW_WIDTH, sky_rows), None, _SAMPLING, BORDER
                )
                cv2.copyTo(far, self._sky, view[:sky_rows])
        return views
