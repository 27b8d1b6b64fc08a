"""The sky and the far hills, as one panorama: rows rise from the horizon, and columns turn left."""

import numpy as np
from numpy.random import Generator

from ...runtime.arrays import Floats
from .conditions import Weather, rgb
from .noise import field, ramp

PIXELS_PER_RADIAN = 256
ROWS = 256
COLUMNS = round(2 * np.pi * PIXELS_PER_RADIAN)  # from azimuth −π; no road heads that way


def paint_sky(random: Generator, weather: Weather) -> Floats:
    shape = (ROWS, COLUMNS)
    elevation = (np.arange(ROWS, dtype=np.float32) / PIXELS_PER_RADIAN)[:, None]
    horizon = rgb(weather.horizon)
    sky = horizon + (rgb(weather.zenith) - horizon) * (1 - np.exp(-3.5 * elevation))[..., None]

    billows = sum(field(random, shape, 36 / 2.2**n, 130 / 2.4**n) * 0.55**n for n in range(4))
    assert isinstance(billows, np.ndarray)
    threshold = 1.6 - 3.6 * weather.cloud_cover
    clouds = ramp(billows, threshold - 0.3, threshold + 1.1) * ramp(elevation, 0.0, 0.14)
    cloud = rgb(weather.cloud) * (1 - 0.05 * (billows - billows.mean()))[..., None]
    sky = sky + (cloud - sky) * clouds[..., None]

    land = rgb((176, 184, 196) if weather.snow else weather.foliage[0]) * rgb(weather.light) * 0.7
    for height, cell, distance in ((0.04, 130, 700), (0.012, 40, 300)):
        rough = field(random, (1, COLUMNS), 1, cell) + 0.12 * field(random, (1, COLUMNS), 1, 4)
        below = ramp(height * (1 + 0.4 * rough) - elevation, 0, 1 / PIXELS_PER_RADIAN)
        haze = 1 - np.exp(-distance / weather.visibility)
        sky += (land + (horizon - land) * haze - sky) * below[..., None]
    return np.asarray(sky, np.float32)
