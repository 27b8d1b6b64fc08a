"""Training samples: views from on and off the driven path, with the steering that recovers."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..runtime.arrays import Floats, Pixels
from ..runtime.camera import VIEW_HEIGHT, VIEW_WIDTH, Camera
from ..runtime.errors import TraceError
from ..runtime.hardware import usable_cores
from ..runtime.progress import Progress, silent
from ..sim_bridge.poses import Pose
from ..sim_bridge.road import Placement, Road
from ..sim_bridge.views import ViewSynthesis
from ..sim_bridge.warp import Warper
from ..traces.cache import Margins
from .augment import jitter_colours
from .recipe import Recipe

_LARGEST_DRAW = 3.0  # standard deviations
_FITTED_DRAW = 1.25  # standard deviations that should stay inside the frame
_LEAST_SHARE = 0.5  # with less, there would be too little to recover from
_VIEWS_AHEAD = 1024
_MAX_WORKERS = 4  # more would only queue for the interpreter


def share_that_fits(camera: Camera, recipe: Recipe) -> float:
    """How much of the recipe's spreads keeps most views inside the recorded frame.

    Beyond the frame a view is streaked, and a network learns to read its pose from the streaks,
    which no real camera has.
    """
    warper = Warper(camera, camera.view_to_frame(), (VIEW_WIDTH, VIEW_HEIGHT))
    moves = Pose(
        np.zeros(2), np.array([recipe.offset_spread, 0]), np.array([0, recipe.heading_spread])
    )
    nearest = warper.warps(moves)[:, 0] @ (VIEW_WIDTH / 2, VIEW_HEIGHT - 1, 1)
    shift = math.hypot(*(nearest[:, 0] / nearest[:, 2] - VIEW_WIDTH / 2))
    margins = Margins.around(camera)
    room = min(margins.left, margins.right) / _FITTED_DRAW
    return 1.0 if shift <= room else max(room / shift, _LEAST_SHARE)


class Samples:
    def __init__(self, road: Road, recipe: Recipe, progress: Progress = silent) -> None:
        self.road = road
        self._recipe = recipe
        self._share = share_that_fits(road.camera, recipe) if recipe.fit_to_frame else 1.0
        self.synthesis = ViewSynthesis(road, progress)
        labelled = road.distances + recipe.look_ahead <= road.ends[road.stretch_index]
        if not labelled.any():
            raise TraceError(
                f"No stretch of road is {recipe.look_ahead:g} m long. Use longer drives."
            )
        self._spacing = np.diff(road.distances, append=road.distances[-1]) * labelled
        zeros = np.zeros(len(road.distances))
        bends = np.abs(
            road.pursuit_curvature(Placement(road.distances, zeros, zeros), recipe.look_ahead)
        )
        # By distance and not by frame, or slow driving would count for more.
        self._even = np.cumsum(self._spacing)
        typical_bend = max(float(bends[labelled].mean()), 1e-6)
        self._weighted = np.cumsum(self._spacing * (1 + recipe.bend_weight * bends / typical_bend))

    def placements(self, count: int, random: np.random.Generator, *, training: bool) -> Placement:
        reach = self._weighted if training else self._even
        share = self._share if training else 1.0
        frames = np.searchsorted(reach, random.random(count) * reach[-1], side="right")
        offset, heading = random.standard_normal((2, count)).clip(-_LARGEST_DRAW, _LARGEST_DRAW)
        return Placement(
            self.road.distances[frames] + random.random(count) * self._spacing[frames],
            offset * self._recipe.offset_spread * share,
            heading * self._recipe.heading_spread * share,
        )

    def labels(self, placement: Placement) -> Floats:
        return self.road.pursuit_curvature(placement, self._recipe.look_ahead).astype(np.float32)

    def label_statistics(self) -> tuple[float, float]:
        """The labels' standard deviation, and the size that all but one in a thousand stay within."""
        labels = self.labels(self.placements(20_000, np.random.default_rng(0), training=False))
        return max(float(labels.std()), 1e-4), max(float(np.quantile(np.abs(labels), 0.999)), 1e-4)

    def plain(self, count: int, seed: int) -> tuple[Pixels, Floats]:
        """Views and labels with no augmentation, for validation and for the gate."""
        placement = self.placements(count, np.random.default_rng(seed), training=False)
        return self.synthesis.views(placement), self.labels(placement)

    def batch(self, step: int) -> tuple[Pixels, Floats]:
        """A function of the seed and the step alone, so that a resumed run sees the same batches."""
        recipe = self._recipe
        random = np.random.default_rng([recipe.seed, step])
        placement = self.placements(recipe.batch_size, random, training=True)
        mirrored = random.random(recipe.batch_size) < 0.5 * recipe.mirror
        views = self.synthesis.views(placement, mirrored)
        if recipe.colour_jitter:
            jitter_colours(views, recipe.colour_jitter, random)
        labels = self.labels(placement)
        return views, np.where(mirrored, -labels, labels)

    def batches(self, first: int, end: int) -> Iterator[tuple[Pixels, Floats]]:
        """Made some steps at a time on every core, while PyTorch has no use for them."""
        group = max(1, _VIEWS_AHEAD // self._recipe.batch_size)
        with ThreadPoolExecutor(min(usable_cores(), _MAX_WORKERS)) as pool:
            for start in range(first, end, group):
                yield from list(pool.map(self.batch, range(start, min(start + group, end))))
