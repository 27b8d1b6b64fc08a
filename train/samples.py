"""Training samples: views from on and off the driven path, with the steering that recovers."""

import functools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from ..runtime.arrays import Floats, Pixels
from ..runtime.camera import VIEW_HEIGHT
from ..runtime.errors import TraceError
from ..runtime.hardware import usable_cores
from ..runtime.progress import Progress, silent
from ..sim_bridge.road import Placement, Road
from ..sim_bridge.views import ViewSynthesis, Warps
from .appearance import LOOKS, vary
from .augment import Jitter, shakes
from .device_views import DeviceViews
from .models import SteeringNetwork
from .recipe import Recipe

_LARGEST_DRAW = 3.0  # standard deviations
_VIEWS_AHEAD = 1024
_MAX_WORKERS = 4  # more would only queue for the interpreter


class Samples:
    def __init__(self, road: Road, recipe: Recipe, progress: Progress = silent) -> None:
        self.road = road
        self._recipe = recipe
        self.synthesis = ViewSynthesis(road, progress)
        self._look_ahead = recipe.look_ahead * road.vehicle.scale
        row_angle = road.camera.region_of_interest.height / VIEW_HEIGHT / road.camera.fy
        self._shake = min(recipe.camera_shake, (recipe.max_shake or math.inf) / row_angle)
        labelled = road.distances + self._look_ahead <= road.ends[road.stretch_index]
        if not labelled.any():
            raise TraceError(
                f"No stretch of road is {self._look_ahead:g} m long. Use longer drives."
            )
        self._spacing = np.diff(road.distances, append=road.distances[-1]) * labelled
        bends = np.abs(road.pursuit_curvature(Placement.on_path(road.distances), self._look_ahead))
        # By distance and not by frame, or slow driving would count for more.
        self._even = np.cumsum(self._spacing)
        typical_bend = max(float(bends[labelled].mean()), 1e-6)
        self._weighted = np.cumsum(self._spacing * (1 + recipe.bend_weight * bends / typical_bend))

    def placements(self, count: int, random: np.random.Generator, *, training: bool) -> Placement:
        reach = self._weighted if training else self._even
        frames = np.searchsorted(reach, random.random(count) * reach[-1], side="right")
        offset, heading = random.standard_normal((2, count)).clip(-_LARGEST_DRAW, _LARGEST_DRAW)
        return Placement(
            self.road.distances[frames] + random.random(count) * self._spacing[frames],
            offset * self._recipe.offset_spread * self.road.vehicle.scale,
            heading * self._recipe.heading_spread,
        )

    def labels(self, placement: Placement) -> Floats:
        """[N, arcs]. NaN where the path's point lies past the end of the recording."""
        road, recipe = self.road, self._recipe
        lengths = np.array(recipe.arc_lengths) * road.vehicle.scale
        arcs = placement.arcs(road.path_pose, lengths)
        ends = road.ends[road.stretch_index[road.nearest_frames(placement.distance)]]
        unknown = (placement.distance[:, None] + lengths > ends[:, None]) & (
            lengths > self._look_ahead
        )
        return np.where(unknown, np.nan, arcs).astype(np.float32)

    @functools.cached_property
    def _typical_labels(self) -> Floats:
        return self.labels(self.placements(20_000, np.random.default_rng(0), training=False))

    def label_spreads(self) -> Floats:
        """Each arc's standard deviation."""
        known = (column[np.isfinite(column)] for column in self._typical_labels.T)
        return np.array([max(float(each.std()) if len(each) else 0.0, 1e-4) for each in known])

    def trained_curvature(self) -> float:
        """The size that all but one label in a thousand stay within."""
        steering = self._typical_labels[:, self._recipe.steering_arc]
        return max(float(np.quantile(np.abs(steering), 0.999)), 1e-4)

    def plain(self, count: int, seed: int) -> tuple[Pixels, Floats]:
        """Views and labels with no augmentation, for validation and for the gate."""
        placement = self.placements(count, np.random.default_rng(seed), training=False)
        return self.synthesis.views(placement), self.labels(placement)

    def typical_view(self) -> Pixels:
        """From the driven path itself: of the straightest places, the one most like the others."""
        frames = self.road.nearest_frames(
            self.placements(200, np.random.default_rng(0), training=False).distance
        )
        placed = Placement.on_path(self.road.distances[frames])
        bends = np.abs(self.road.pursuit_curvature(placed, 2 * self._look_ahead))
        views = self.synthesis.views(placed.take(np.argsort(bends)[:20]))
        return np.asarray(views[np.abs(views - views.mean(axis=0)).sum(axis=(1, 2, 3)).argmin()])

    def prepare(self, network: SteeringNetwork, step: int) -> None:
        """Called at each checkpoint, for samples that depend on the network so far."""

    def examples(self, count: int, random: np.random.Generator) -> tuple[Placement, Floats]:
        placement = self.placements(count, random, training=True)
        return placement, self.labels(placement)

    def draw(self, step: int) -> tuple[Warps, Jitter | None, Floats]:
        """A function of the seed and the step alone, so that a resumed run sees the same batches."""
        recipe = self._recipe
        random = np.random.default_rng([recipe.seed, step])
        placement, labels = self.examples(recipe.batch_size, random)
        mirrored = random.random(recipe.batch_size) < (0.5 if recipe.mirror else 0.0)
        strength = recipe.colour_jitter
        jitter = Jitter.draw(recipe.batch_size, strength, random) if strength else None
        warps = self.synthesis.warps(placement, mirrored)
        if recipe.camera_shake:
            warps = warps._replace(
                matrices=warps.matrices @ shakes(recipe.batch_size, self._shake, random)[:, None]
            )
        return warps, jitter, np.where(mirrored[:, None], -labels, labels)

    def batch(self, step: int) -> tuple[Pixels, Floats]:
        warps, jitter, labels = self.draw(step)
        views = self.synthesis.apply(warps)
        if jitter is not None:
            jitter.apply(views)
        return views, labels

    def batches(
        self, first: int, end: int, device_views: DeviceViews | None = None
    ) -> Iterator[tuple[Pixels | torch.Tensor, Floats]]:
        shares = {look: getattr(self._recipe, look) for look in LOOKS}
        for step, (views, labels) in enumerate(self._warped(first, end, device_views), first):
            if any(shares.values()):
                random = np.random.default_rng([self._recipe.seed, step, 1])
                views = vary(torch.as_tensor(views), shares, random)
            yield views, labels

    def augmented(self, count: int) -> Iterator[Pixels | torch.Tensor]:
        """At least that many views as training sees them, a batch at a time."""
        steps = math.ceil(count / self._recipe.batch_size)
        return (views for views, _ in self.batches(0, steps))

    def _warped(
        self, first: int, end: int, device_views: DeviceViews | None
    ) -> Iterator[tuple[Pixels | torch.Tensor, Floats]]:
        """On the CPU, made some steps at a time on every core, while PyTorch has no use for them."""
        if device_views is not None:
            for warps, jitter, labels in map(self.draw, range(first, end)):
                yield device_views.views(warps, jitter), labels
            return
        group = max(1, _VIEWS_AHEAD // self._recipe.batch_size)
        with ThreadPoolExecutor(min(usable_cores(), _MAX_WORKERS)) as pool:
            for start in range(first, end, group):
                yield from list(pool.map(self.batch, range(start, min(start + group, end))))
