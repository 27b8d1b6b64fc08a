"""View synthesis: the nearest recorded frame, warped to the car's pose over a flat road."""

from typing import NamedTuple, Protocol

import numpy as np

from ..runtime.arrays import Floats, Indices, Mask, Pixels
from ..runtime.camera import VIEW_HEIGHT, VIEW_SHAPE, VIEW_WIDTH
from ..runtime.progress import Progress, silent
from ..traces.cache import Margins, frame_caches
from .road import Placement, Road
from .warp import Warper


class ViewSource(Protocol):
    def views(self, placement: Placement) -> Pixels:
        """What the model would see from each placement: uint8 [N,48,160,3], RGB."""


class Warps(NamedTuple):
    """Which cached image each view comes from, and how."""

    traces: Indices
    rows: Indices
    matrices: Floats  # [N,2,3,3] from the view's pixels to that image's: ground, then sky


class ViewSynthesis:
    def __init__(self, road: Road, progress: Progress = silent) -> None:
        self.road = road
        caches = frame_caches(road.traces, progress)
        self.images = [cache.images for cache in caches]
        self._rows: Indices = np.empty(len(road.frame_numbers), np.int64)
        for index, cache in enumerate(caches):
            own = road.trace_index == index
            self._rows[own] = np.searchsorted(cache.frame_numbers, road.frame_numbers[own])
        margins = Margins.around(road.camera)
        to_frame, size = road.camera.view_to_frame(), (VIEW_WIDTH, VIEW_HEIGHT)
        self.warper = Warper(road.camera, to_frame, size, margin=(margins.left, margins.top))

    def views(self, placement: Placement, mirrored: Mask | None = None) -> Pixels:
        return self.apply(self.warps(placement, mirrored))

    def warps(self, placement: Placement, mirrored: Mask | None = None) -> Warps:
        frames, offset = self.road.offset_to_frames(placement)
        matrices = self.warper.warps(offset, mirrored)
        return Warps(self.road.trace_index[frames], self._rows[frames], matrices)

    def apply(self, warps: Warps) -> Pixels:
        views = np.empty((len(warps.rows), *VIEW_SHAPE), np.uint8)
        sources = warps.traces.tolist(), warps.rows.tolist()
        for trace, row, warp, view in zip(*sources, warps.matrices, views, strict=True):
            # Reading it through in order first is quicker than the warp's scattered reads of cold memory.
            self.warper.apply(self.images[trace][row].copy(), warp, view)
        return views
