"""How far the car turned from each frame to the next, by what stands above the horizon.

The road itself is no guide. It moves too fast to follow, and its lines stand still in a bend.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from ...runtime.arrays import Floats, Indices, Mask, Pixels
from ...runtime.progress import Progress, silent
from ..jobs import Advance, run_jobs
from ..trace import MAX_GAP, Motion, Trace
from .estimates import smoothed
from .rotation import fit_rotations
from .tracking import SMALLEST, Greys, contrasts, corners, followed

SMOOTHING = 0.06  # s
MIN_SECONDS = 3.0
_MIN_SHARE = 0.5  # of the driving, in which a turn must be seen
_CLEAR_TURNING = 0.03  # rad/s of standard deviation
_ROWS, _WINDOW, _BLUR = 6, 13, 1.3
_MIN_SKY = 16  # rows
_NOISE = 0.25  # pixels
_MIN_SUPPORT = 12  # points
# In a faint frame, as at night, noise passes for corners that stand still, and hides a part of each turn.
_MIN_CONTRAST, _NOISE_CONTRAST = 2.0, 0.5
# Points are followed from a key frame: noise and compression swallow the tiny moves of one step.
_MAX_STEPS, _ENOUGH_MOVE = 8, 4.0  # frames, pixels
_STILL, _STIRRED = 0.25, 0.1  # pixels from a key frame; and the share of points that may move more
_BATCH, _JOBS, _JOB_FRAMES = 128, 8, 200


@dataclass(frozen=True, eq=False)
class SeenTurning:
    """One entry for each of a trace's, about the step from it to the next."""

    steps: Floats  # s; 0 where no frame follows
    turns: Floats  # rad to the left; NaN where the picture fails
    glimpsed: Floats | None = None  # the same, with faint frames too: good for the sign alone
    standing: Mask | None = None  # where nothing moves

    @property
    def known(self) -> Mask:
        return np.isfinite(self.turns)

    @property
    def seconds(self) -> float:
        return float(self.steps[self.known].sum())

    @property
    def share(self) -> float:
        return self.seconds / max(float(self.steps.sum()), 1e-9)

    def mean_rates(self, turns: Floats, seconds: float = SMOOTHING, doubt: float = 0.0) -> Floats:
        """Around each entry, over the steps that were seen; `doubt` draws it to 0 where few were.

        Time stamps jitter, so turns and steps are smoothed apart.
        """
        period = float(np.median(self.steps[self.steps > 0]))
        turned, taken = (
            smoothed(np.where(self.known, each, 0.0), seconds / period)
            for each in (turns, self.steps)
        )
        return np.asarray(turned / np.maximum(taken, max(doubt, 1e-9) * period))

    def while_moving(self, moving: Mask) -> "SeenTurning":
        return replace(self, steps=self.steps * moving, turns=np.where(moving, self.turns, np.nan))

    def with_glimpses(self) -> "SeenTurning":
        if self.glimpsed is None:
            return self
        return SeenTurning(self.steps, np.where(self.steps > 0, self.glimpsed, np.nan))

    @property
    def turns_clearly(self) -> bool:
        return bool(self.mean_rates(self.turns, 0.5)[self.known].std() > _CLEAR_TURNING)

    @property
    def objection(self) -> str:
        """Why a log must not be corrected by it, or "" if it may be."""
        if self.steps.sum() < MIN_SECONDS:
            return "it is too short"
        return (
            "it is too dark, or shows too little above the horizon"
            if self.share < _MIN_SHARE
            else ""
        )


class Move(NamedTuple):
    entry: int
    steps: int  # since the key frame
    faint: bool  # whether that is
    points: Floats  # [(in the key frame, in this one), point, (x, y)]


def steps_of(motion: Motion) -> Floats:
    gaps = np.diff(motion.times, append=math.inf)
    return np.where((gaps < MAX_GAP) & motion.usable & np.roll(motion.usable, -1), gaps, 0.0)


def in_jobs(steps: Floats) -> list[Indices]:
    """The entries that begin or end a step. Each job's last is the next one's first."""
    entries = np.flatnonzero(steps + np.roll(steps, 1))
    count = min(_JOBS, math.ceil(len(entries) / _JOB_FRAMES))
    edges = np.linspace(0, len(entries), count + 1).astype(int)
    return [entries[start : end + 1] for start, end in itertools.pairwise(edges)]


def sky_rows(greys: Greys) -> int:
    """Those above the horizon, or 0 if they are too few to follow."""
    rows = int(greys.camera.horizon() / greys.zoom)
    return rows if rows >= _MIN_SKY and min(greys.size) >= SMALLEST else 0


def see_turning(trace: Trace, overlay: Pixels | None, progress: Progress = silent) -> SeenTurning:
    steps, greys = steps_of(trace.motion), Greys(trace.camera)
    turns, glimpsed = np.full((2, len(steps)), np.nan)
    standing = np.zeros(len(steps), bool)
    seen = SeenTurning(steps, turns, glimpsed, standing)
    if not (sky := sky_rows(greys)):
        return seen

    def follow(entries: Indices, advance: Advance) -> None:
        moves = moves_from_keys(greys.read(trace, entries), entries, steps, sky, overlay)
        heading = 0.0  # from the key frame
        while batch := list(itertools.islice(moves, _BATCH)):
            ends, counts, faint, points = map(np.array, zip(*batch, strict=True))
            before, after = greys.rays(points).swapaxes(0, 1)
            fit = fit_rotations(before, after, _NOISE * greys.pixel, far=True)
            headings = np.where(fit.support >= _MIN_SUPPORT, fit.turns, np.nan)
            earlier = np.where(counts > 1, np.append(heading, headings[:-1]), 0.0)
            glimpsed[ends - 1] = headings - earlier
            turns[ends - 1] = np.where(faint, np.nan, headings - earlier)
            heading = headings[-1]
            stirred = np.sum(np.linalg.norm(points[:, 1] - points[:, 0], axis=-1) > _STILL, axis=1)
            for end in ends[(counts == _MAX_STEPS) & ~faint & (stirred < _STIRRED * fit.support)]:
                standing[end - _MAX_STEPS : end] = True
            advance(len(batch))

    run_jobs(follow, in_jobs(steps), "Following the picture", int(np.sum(steps > 0)), progress)
    standing |= smoothed(1.0 * standing, _MAX_STEPS) > 0.4  # through a moment's flicker
    return seen


def moves_from_keys(
    frames: Iterable[Pixels], entries: Indices, steps: Floats, sky: int, overlay: Pixels | None
) -> Iterator[Move]:
    """One for each frame that ends a step."""
    key: Pixels = np.zeros(0)
    starts: Floats = np.zeros(0)
    now, count, faint = starts, 0, True
    for entry, frame in zip(entries.tolist(), frames, strict=True):
        soft = cv2.GaussianBlur(frame[: sky + _WINDOW], (0, 0), _BLUR)
        if len(key) and steps[entry - 1]:
            count += 1
            guesses = starts + (now - starts) * (count / (count - 1)) if count > 1 else None
            now = followed(key, soft, starts, _WINDOW, guesses)
            yield Move(entry, count, faint, np.stack([starts, now]))
            # Lost points count as having moved far.
            near = np.sum(np.linalg.norm(now - starts, axis=1) < _ENOUGH_MOVE)
            if count < _MAX_STEPS and 2 * near > np.isfinite(starts[:, 0]).sum():
                continue
        key, count = soft, 0
        starts = now = corners(soft[:sky], _ROWS, overlay)
        noise = cv2.absdiff(frame[:sky:2], soft[:sky:2])
        least = max(_MIN_CONTRAST, _NOISE_CONTRAST * float(np.median(noise[:, ::4])) ** 2)
        faint = bool(np.sum(contrasts(soft, starts, _WINDOW) > least) < _MIN_SUPPORT)
