"""Measured values with their errors, and the smoothing that noisy signals share."""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Floats

_DEVIATIONS = 2.5  # standard errors in a margin
_MIN_PARTS = 5


class Estimate(NamedTuple):
    value: float
    margin: float  # the truth should lie this near

    def differs_from(self, other: float, negligible: float = 0.0) -> bool:
        return abs(self.value - other) > max(self.margin, negligible)


UNKNOWN = Estimate(math.nan, math.inf)


def margins(curvature: Floats, slopes: Floats) -> Floats:
    """Of the parameters that minimise a sum over the parts of a drive, from how the parts disagree.

    `curvature` is the sum's Hessian, and `slopes` has each part's gradient. Errors within a part
    may be related in any way.
    """
    parts = len(slopes)
    if parts < _MIN_PARTS or not np.linalg.eigvalsh(curvature).min() > 0:
        return np.full(len(curvature), np.inf)
    pulls = np.linalg.solve(curvature, (slopes - slopes.mean(axis=0)).T)
    few = 1 + 3 / (parts - _MIN_PARTS + 1)  # a spread from few parts is itself uncertain
    return np.asarray(_DEVIATIONS * few * np.linalg.norm(pulls, axis=1))


def smoothed(values: Floats, width: float) -> Floats:
    """A Gaussian mean along the first axis, `width` entries in standard deviation. Zero lies beyond."""
    reach = math.ceil(3 * width)
    kernel = np.exp(-((np.arange(-reach, reach + 1) / width) ** 2) / 2)
    whole = np.apply_along_axis(np.convolve, 0, values, kernel / kernel.sum())
    return np.asarray(whole[reach : reach + len(values)])
