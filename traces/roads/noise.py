"""Smooth random fields, with a standard deviation near 1."""

import cv2
import numpy as np
from numpy.random import Generator

from ...runtime.arrays import Floats


def field(
    random: Generator, shape: tuple[int, ...], cell_rows: float, cell_columns: float
) -> Floats:
    coarse = random.standard_normal(
        (int(shape[0] / cell_rows) + 3, int(shape[1] / cell_columns) + 3), np.float32
    )
    return np.asarray(
        cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC), np.float32
    )


def wave(random: Generator, count: int, cell: float) -> Floats:
    """A sum of sines, so that it is smooth enough to steer along."""
    rates = random.uniform(0.4, 1.6, 8) * np.pi / cell
    phases = random.uniform(0, 2 * np.pi, 8)
    return np.asarray(np.sin(np.arange(count)[:, None] * rates + phases).sum(axis=1) / 2)


def ramp(values: Floats, low: float, high: float) -> Floats:
    """0 at `low`, 1 at `high`, and level beyond them."""
    scaled = (values - np.float32(low)) * np.float32(1 / (high - low))
    return np.asarray(np.clip(scaled, 0, 1, out=scaled))
