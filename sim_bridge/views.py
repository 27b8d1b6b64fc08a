"""View synthesis: the nearest recorded frame, warped to the car's pose over a flat road."""

from typing import Protocol

import numpy as np

from ..runtime.arrays import Indices, Mask, Pixels
from ..runtime.camera import VIEW_HEIGHT, VIEW_SHAPE, VIEW_WIDTH
from ..runtime.progress import Progress, silent
from ..traces.cache import Margins, frame_caches
from .road import Placement, Road
from .warp import Warper


class ViewSource(Protocol):
    def views(self, placement: Placement) -> Pixels:
        """What the model would see from each placement: uint8 [N,48,160,3], RGB."""


class ViewSynthesis:
    def __init__(self, road: Road, progress: Progress = silent) -> None:
        self.road = road
        caches = frame_caches(road.traces, progress)
        self._images = [cache.images for cache in caches]
        self._rows: Indices = np.empty(len(road.frame_numbers), np.int64)
        for index, cache in enumerate(caches):
            own = road.trace_index == index
            self._rows[own] = np.searchsorted(cache.frame_numbers, road.frame_numbers[own])
        margins = Margins.around(road.camera)
        self._to_cache = np.array([[1.0, 0, margins.left], [0, 1, margins.top], [0, 0, 1]])
        self._warper = Warper(road.camera, road.camera.view_to_frame(), (VIEW_WIDTH, VIEW_HEIGHT))

    def views(self, placement: Placement, mirrored: Mask | None = None) -> Pixels:
        frames, offset = self.road.offset_to_frames(placement)
        warps = self._to_cache @ self._warper.warps(offset, mirrored)
        views = np.empty((len(frames), *VIEW_SHAPE), np.uint8)
        sources = self.road.trace_index[frames].tolist(), self._rows[frames].tolist()
        for trace, row, warp, view in zip(*sources, warps, views, strict=True):
            # Reading it through in order first is quicker than the warp's scattered reads of cold memory.
            self._warper.apply(self._images[trace][row].copy(), warp, view)
        return views
