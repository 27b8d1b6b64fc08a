"""The camera's pitch and yaw, from the spot in the picture that the car drives towards."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from msgspec.structs import replace

from ...runtime.arrays import Floats, Indices, Pixels
from ...runtime.camera import Camera
from ...runtime.progress import Progress, silent
from ..jobs import Advance, run_jobs
from ..trace import Trace
from .estimates import UNKNOWN, Estimate, margins
from .rotation import fit_rotations
from .tracking import SMALLEST, Greys, contrasts, corners, followed

TOLERANCE = math.radians(0.7)
_LEAST_MARGIN = math.radians(0.35)  # the error that all parts of a drive may share
# From one frame to the next, shaking moves the picture more than driving does.
_SPAN_SECONDS, _MAX_SPAN_STEPS = 0.3, 7
_SLOW_STRIDE, _MOST_SPANS, _FRAMES_FOR_A_SPAN = 4, 480, 20
_SPANS, _SPANS_IN_A_PART, _JOBS = 96, 4, 4
_LOWEST = 0.75  # of the frame; the road below moves too far to follow
_ROWS, _WINDOW, _BLUR = 10, 9, 0.8
_NOISE = 0.25  # pixels
_LENS_ERROR = 0.1  # of a turn, since the field of view is often a guess
# A firm point stands out from the sensor's noise, moves, and is followed back to where it began.
_MIN_CONTRAST = 4.0
_MIN_MOVE, _MAX_ROUND_TRIP = 1.0, 0.5  # pixels
_MIN_FIRM = 20  # in a span, on average. With fewer, as at night, the headlights' pool misleads


class Aim(NamedTuple):
    pitch: Estimate = UNKNOWN  # rad, as the camera's
    yaw: Estimate = UNKNOWN


def find_aim(trace: Trace, overlay: Pixels | None, progress: Progress = silent) -> Aim:
    aim = _aim_from(trace, overlay, _spans(trace, 1, _SPANS), progress)
    many = min(int(trace.motion.usable.sum()) // _FRAMES_FOR_A_SPAN, _MOST_SPANS)
    # A slow car needs longer to get anywhere, and one that is always turning needs more looks.
    for stride, count in ((_SLOW_STRIDE, max(many // 2, _SPANS)), (1, many)):
        if TOLERANCE < aim.pitch.margin < math.inf and count >= _SPANS:
            again = _aim_from(trace, overlay, _spans(trace, stride, count), progress)
            aim = min(aim, again, key=lambda each: each.pitch.margin)
    return aim


def _aim_from(trace: Trace, overlay: Pixels | None, spans: Indices, progress: Progress) -> Aim:
    greys = Greys(replace(trace.camera, pitch=0.0, yaw=0.0))
    if len(spans) < 2 * _JOBS or min(greys.size) < SMALLEST:
        return Aim()
    shares = np.array_split(spans, _JOBS)
    moves: list[list[Floats]] = [[] for _ in shares]

    def follow(job: int, advance: Advance) -> None:
        frames = greys.read(trace, shares[job].ravel())
        for span in shares[job]:
            moves[job].append(_firm_moves(list(itertools.islice(frames, len(span))), overlay))
            advance(1)

    run_jobs(follow, range(_JOBS), "Finding the horizon", len(spans), progress)
    before, after = greys.rays(np.concatenate(moves)).swapaxes(0, 1)
    if np.isfinite(after[..., 0]).sum() < _MIN_FIRM * len(spans):
        return Aim()

    turned = fit_rotations(before, after, _NOISE * greys.pixel).turns
    noise = np.hypot(_NOISE * greys.pixel, _LENS_ERROR * turned)

    def misfits(left: float, up: float) -> Floats:
        each = fit_rotations(before, after, noise, (left, up)).misfit
        return np.add.reduceat(each, np.arange(0, len(each), _SPANS_IN_A_PART), dtype=float)

    (left, up), (yaw_margin, pitch_margin) = _best_spot(misfits, greys)
    return Aim(
        Estimate(math.atan(up), math.hypot(pitch_margin, _LEAST_MARGIN)),
        Estimate(-math.atan2(left, math.hypot(1, up)), math.hypot(yaw_margin, _LEAST_MARGIN)),
    )


def aimed(camera: Camera, aim: Aim) -> Camera:
    """With as much of the aim as is known well enough to tell the road from what stands beside it."""
    known = {name: each.value for name, each in aim._asdict().items() if each.margin < 0.1}
    return replace(camera, **known)


def _spans(trace: Trace, stride: int, count: int) -> Indices:
    """The entries of short runs of frames, from all over the drive."""
    motion = trace.motion
    steps = round(_SPAN_SECONDS / float(np.median(np.diff(motion.times))))
    length = 1 + min(max(steps, 2), _MAX_SPAN_STEPS)
    strided = [each[::stride] for each in motion.segments()]
    runs = [each[: len(each) // length * length] for each in strided]
    spans = np.concatenate([np.zeros(0, int), *runs]).reshape(-1, length)
    return np.take(spans, np.linspace(0, len(spans) - 1, min(count, len(spans))).astype(int), 0)


def _firm_moves(frames: Sequence[Pixels], overlay: Pixels | None) -> Floats:
    """[(first frame, last frame), point, (x, y)], with NaN at the end of those that are not firm."""
    soft = [cv2.GaussianBlur(frame, (0, 0), _BLUR) for frame in frames]
    starts = corners(soft[0][: int(_LOWEST * len(soft[0]))], _ROWS, overlay)
    sharp = contrasts(soft[0], starts, _WINDOW) > _MIN_CONTRAST
    ends = np.where(sharp[:, None], starts, np.float32("nan"))
    for before, after in itertools.pairwise(soft):
        ends = followed(before, after, ends, _WINDOW)
    back = ends
    for before, after in itertools.pairwise(soft[::-1]):
        back = followed(before, after, back, _WINDOW)
    returned = np.linalg.norm(back - starts, axis=1) < _MAX_ROUND_TRIP
    moved = np.linalg.norm(ends - starts, axis=1) > _MIN_MOVE
    return np.stack([starts, np.where((returned & moved)[:, None], ends, np.nan)])


def _best_spot(misfits: Callable[[float, float], Floats], greys: Greys) -> tuple[Floats, Floats]:
    """It and its margins. `misfits` gives one for each part of the drive."""
    width, height = (side * greys.pixel for side in greys.size)
    up = min(height * np.linspace(-0.3, 0.5, 11), key=lambda up: misfits(0.0, float(up)).sum())
    left = min(width * np.linspace(-0.2, 0.2, 7), key=lambda x: misfits(float(x), float(up)).sum())
    spot, grid = np.array([left, up]), np.mgrid[-1:2, -1:2].reshape(2, -1).T
    x, y = grid.T
    terms = np.stack([x, y, x * x / 2, x * y, y * y / 2, np.ones(len(grid))], axis=1)
    for step in width * np.array([0.03, 0.02, 0.01, 0.01]):
        around = np.array([misfits(*each) for each in (spot + step * grid).tolist()])
        fitted = np.linalg.lstsq(terms, around, rcond=None)[0]
        slopes, (xx, xy, yy) = fitted[:2].T, fitted[2:5].sum(axis=1)
        bowl = np.array([[xx, xy], [xy, yy]])
        move = grid[around.sum(axis=1).argmin()]
        if np.linalg.eigvalsh(bowl).min() > 0:
            move = -np.linalg.solve(bowl, slopes.sum(axis=0))
        spot = spot + step * move.clip(-1.5, 1.5)
    # A last step that was still long shows that it has not settled.
    return spot, step * np.hypot(margins(bowl, slopes), move)
