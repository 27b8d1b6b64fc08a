"""The five conditions. Each draws a different day from its own range."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

Colour = tuple[float, float, float]  # RGB, 0 to 255


@dataclass(frozen=True, kw_only=True)
class Weather:
    grass: tuple[Colour, Colour]
    foliage: tuple[Colour, ...]
    bare_trees: float = 0.0  # share of the broad-leaved trees
    zenith: Colour
    horizon: Colour
    cloud: Colour
    cloud_cover: float
    light: Colour  # multiplies every surface; 1 is neutral
    shadow: float  # how much of the light a shadow takes
    sun_elevation: float  # rad
    sun_glare: float = 0.0
    visibility: float  # m
    snow: float = 0.0
    leaves: float = 0.0
    wetness: float = 0.0
    headlights: float = 0.0
    sensor_noise: float = 0.0  # grey levels


def _between(random: Generator, one: Colour, other: Colour) -> Colour:
    share = random.random()
    red, green, blue = (a + share * (b - a) for a, b in zip(one, other, strict=True))
    return red, green, blue


_GREENS = ((52, 96, 38), (74, 118, 44), (44, 82, 42), (96, 128, 52))


def _summer(random: Generator) -> Weather:
    return Weather(
        grass=(
            _between(random, (66, 108, 42), (104, 122, 56)),
            _between(random, (104, 138, 58), (170, 158, 96)),
        ),
        foliage=_GREENS,
        zenith=_between(random, (58, 112, 204), (104, 150, 214)),
        horizon=_between(random, (178, 206, 234), (214, 222, 230)),
        cloud=(248, 248, 250),
        cloud_cover=random.uniform(0.1, 0.55),
        light=_between(random, (0.95, 0.96, 1.0), (1.16, 1.12, 1.04)),
        shadow=random.uniform(0.35, 0.62),
        sun_elevation=random.uniform(0.7, 1.15),
        visibility=random.uniform(700, 1500),
    )


def _winter(random: Generator) -> Weather:
    cover = random.uniform(0.3, 1.0)
    return Weather(
        grass=((112, 102, 78), (140, 126, 94)),
        foliage=((40, 62, 48), (52, 70, 54)),
        bare_trees=1.0,
        zenith=_between(random, (104, 144, 200), (150, 166, 192)),
        horizon=(212, 218, 228),
        cloud=_between(random, (186, 192, 204), (224, 226, 232)),
        cloud_cover=cover,
        light=_between(random, (0.84, 0.88, 0.97), (1.02, 1.02, 1.04)),
        shadow=0.5 * (1.1 - cover),
        sun_elevation=random.uniform(0.35, 0.55),
        visibility=random.uniform(160, 700),
        snow=random.uniform(0.45, 1.0),
    )


def _fall(random: Generator) -> Weather:
    return Weather(
        grass=(
            _between(random, (96, 100, 48), (128, 108, 58)),
            _between(random, (150, 130, 66), (168, 140, 88)),
        ),
        foliage=((200, 106, 30), (216, 164, 44), (164, 56, 32), (138, 92, 40), (130, 128, 48)),
        bare_trees=random.uniform(0.05, 0.4),
        zenith=_between(random, (84, 122, 184), (126, 138, 176)),
        horizon=_between(random, (240, 214, 172), (250, 190, 132)),
        cloud=(250, 216, 190),
        cloud_cover=random.uniform(0.1, 0.5),
        light=_between(random, (1.12, 1.0, 0.84), (1.16, 0.92, 0.68)),
        shadow=random.uniform(0.45, 0.62),
        sun_elevation=random.uniform(0.13, 0.3),
        sun_glare=random.uniform(0.6, 1.0),
        visibility=random.uniform(350, 900),
        leaves=random.uniform(0.45, 1.0),
    )


def _spring(random: Generator) -> Weather:
    return Weather(
        grass=(
            _between(random, (62, 112, 46), (84, 84, 54)),
            _between(random, (98, 150, 58), (118, 140, 72)),
        ),
        foliage=((112, 156, 64), (138, 172, 78), (86, 132, 60), (226, 190, 202)),
        bare_trees=random.uniform(0.1, 0.4),
        zenith=(132, 140, 152),
        horizon=_between(random, (176, 182, 188), (208, 212, 214)),
        cloud=_between(random, (132, 138, 148), (190, 194, 200)),
        cloud_cover=random.uniform(0.75, 1.0),
        light=_between(random, (0.68, 0.72, 0.76), (0.9, 0.92, 0.94)),
        shadow=0.0,
        sun_elevation=0.8,
        visibility=random.uniform(130, 450),
        wetness=random.uniform(0.55, 1.0),
        sensor_noise=1.0,
    )


def _night(random: Generator) -> Weather:
    return Weather(
        grass=((70, 98, 48), (124, 130, 76)),
        foliage=_GREENS,
        bare_trees=random.uniform(0, 0.4),
        zenith=(3, 5, 13),
        horizon=_between(random, (14, 18, 32), (36, 29, 34)),
        cloud=(22, 22, 30),
        cloud_cover=random.uniform(0.1, 0.7),
        light=_between(random, (0.05, 0.06, 0.1), (0.12, 0.13, 0.19)),
        shadow=0.0,
        sun_elevation=0.8,
        visibility=random.uniform(300, 700),
        headlights=random.uniform(0.85, 1.35),
        sensor_noise=random.uniform(3.5, 7.0),
    )


CONDITIONS: dict[str, Callable[[Generator], Weather]] = {
    "summer": _summer,
    "winter": _winter,
    "fall": _fall,
    "spring": _spring,
    "night": _night,
}


def rgb(colour: Colour | tuple[int, ...]) -> "np.ndarray[tuple[int], np.dtype[np.float32]]":
    return np.array(colour, np.float32)
