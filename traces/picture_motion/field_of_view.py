"""The field of view of a lens with no distortion, from how far things move in a quick turn.

Through a pinhole, a turn moves the picture's edges further than its middle, and bows its rows. Each
effect alone gives the focal length. They disagree if the lens distorts, or if near things are in view.
"""

import itertools
import math

import numpy as np

from ...runtime.arrays import Floats, Pixels
from ..trace import Trace
from .estimates import UNKNOWN, Estimate, smoothed
from .tracking import Greys
from .turning import moves_from_keys, sky_rows, steps_of

PI_CAMERA = 62.2  # degrees across, of the Raspberry Pi's Camera Module 2
_NEAR = 7.0  # degrees
_FRAMES = 1500
_MIN_MOVE = 2.5  # pixels
_MIN_SUPPORT, _MIN_PAIRS, _PARTS = 20, 50, 5
_NARROWEST = math.tan(math.radians(40 / 2)) ** 2  # a wide lens's distortion looks like less
_TOLERANCES = (2, 1, 0.5, 0.25, 0.25)  # pixels that each round believes


def find_field_of_view(trace: Trace, overlay: Pixels | None, steering: Floats) -> Estimate:
    """Across, in degrees. The `steering` at each entry shows where to look."""
    greys, steps = Greys(trace.camera), steps_of(trace.motion)
    if not (sky := sky_rows(greys)):
        return UNKNOWN
    sharpness = np.abs(smoothed(steering - np.median(steering), 4)) * (steps > 0)
    steps = steps * (sharpness >= np.sort(sharpness)[-_FRAMES:][0])
    entries = np.flatnonzero(steps + np.roll(steps, 1))
    if len(entries) < _MIN_PAIRS:
        return UNKNOWN
    moves = moves_from_keys(greys.read(trace, entries), entries, steps, sky, overlay)
    longest = [last.points for last, after in itertools.pairwise(moves) if after.steps == 1]
    if len(longest) < _MIN_PAIRS:
        return UNKNOWN

    points = np.array(longest)
    seen, points = np.isfinite(points).all(axis=(1, 3)), np.nan_to_num(points)
    centre = greys.from_frame(np.array([trace.camera.cx, trace.camera.cy]))
    x, y = np.moveaxis((points.mean(axis=1) - centre) / (greys.size[0] / 2), -1, 0)
    across, down = np.moveaxis(points[:, 1] - points[:, 0], -1, 0)
    turned, stretched, support = _constant_and(x * x, x, y, across, seen)
    bowed = _constant_and(x * y, x, y, down, seen)[1]
    quick = (np.abs(turned) > _MIN_MOVE) & (support > _MIN_SUPPORT)
    if quick.sum() < _MIN_PAIRS:
        return UNKNOWN
    # Each is the square of the tangent of half the field of view.
    squares = np.stack([stretched[quick], bowed[quick]], axis=1) / turned[quick, None]
    parts = np.array([np.median(part, axis=0) for part in np.array_split(squares, _PARTS)])
    if parts.min() < _NARROWEST:
        return UNKNOWN
    degrees = np.degrees(2 * np.arctan(np.sqrt(parts)))
    apart = float(np.ptp(degrees.mean(axis=0)))
    return Estimate(float(degrees.mean()), math.hypot(float(degrees.std()), apart, 2.0))


def is_pi_camera(found: Estimate) -> bool:
    """No other value is trusted: a wide lens that distorts a little passes for a narrower one."""
    return abs(found.value - PI_CAMERA) < _NEAR and found.margin < _NEAR


def _constant_and(
    term: Floats, x: Floats, y: Floats, moves: Floats, seen: Floats
) -> tuple[Floats, Floats, Floats]:
    """For each pair of frames: the constant part of the moves, the part of `term`, and the support."""
    terms, weights = np.stack([np.ones_like(x), term, x, y], axis=-1), 1.0 * seen
    for tolerance in _TOLERANCES:
        weighted = (terms * weights[..., None]).swapaxes(1, 2)
        found = np.linalg.solve(weighted @ terms + 1e-6 * np.eye(4), weighted @ moves[..., None])
        weights = seen / (1 + ((moves - (terms @ found)[..., 0]) / tolerance) ** 2)
    return found[:, 0, 0], found[:, 1, 0], weights.sum(axis=1)
