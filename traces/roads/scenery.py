"""What stands along a road, and where."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...runtime.arrays import Floats, Pixels
from . import sprites
from .conditions import Weather
from .layout import STEP, Layout, Section

FIXED, LAMP, CAR = 0, 1, 2


class Thing(NamedTuple):
    along: float  # for a car: where it passes us
    across: float
    width: float
    height: float
    sprite: int
    role: int = FIXED


@dataclass(frozen=True, eq=False)
class Scenery:
    sprites: list[Pixels]
    things: list[Thing]


class _Planter:
    def __init__(self, random: Generator, layout: Layout, weather: Weather) -> None:
        self._random, self._layout = random, layout
        self.scenery = Scenery([], [])
        snowy = weather.snow > 0
        leaves = [weather.foliage[index % len(weather.foliage)] for index in range(5)]
        bare = round(5 * weather.bare_trees)
        self._broad = self._keep(
            [sprites.bare_tree(random) for _ in range(bare)]
            + [sprites.leafy_tree(random, colour) for colour in leaves[bare:]]
        )
        self._conifers = self._keep([sprites.conifer(random, snowy) for _ in range(2)])
        self._bushes = self._keep([sprites.bush(random, colour, snowy) for colour in leaves[:2]])
        self._houses = self._keep([sprites.house(random, snowy) for _ in range(3)])
        self._cars = self._keep([sprites.oncoming_car(random) for _ in range(2)])
        self._lamps = self._keep([sprites.lamp()])
        self._posts = self._keep([sprites.marker_post()])

    def _keep(self, images: list[Pixels]) -> range:
        self.scenery.sprites.extend(images)
        return range(len(self.scenery.sprites) - len(images), len(self.scenery.sprites))

    def _places(self, section: Section, spacing: float, *, regular: bool = False) -> Floats:
        start, end = section.rows.start * STEP, (section.rows.stop - 1) * STEP
        if regular:
            return np.arange(start + self._random.uniform(0, spacing), end, spacing)
        count = self._random.poisson((end - start) / spacing)
        return np.asarray(self._random.uniform(start, end, count))

    def _put(
        self,
        along: float,
        side: int,
        setback: float,
        size: tuple[float, float],
        choices: range,
        role: int = FIXED,
    ) -> None:
        edge = (self._layout.left_edge if side > 0 else self._layout.right_edge)[int(along / STEP)]
        sprite = choices[self._random.integers(len(choices))]
        self.scenery.things.append(Thing(along, edge + side * setback, *size, sprite, role))

    def furnish(self, section: Section) -> None:
        random, kind = self._random, section.kind
        evergreen = random.random() ** 2
        for side in (-1, 1):
            for along in self._places(section, 1.7 / (section.woods * random.uniform(0.4, 1))):
                height = random.uniform(6, 14)
                setback = 2.2 + random.exponential(8)
                if random.random() < evergreen:
                    self._put(along, side, setback, (0.45 * height, height), self._conifers)
                else:
                    self._put(
                        along,
                        side,
                        setback,
                        (random.uniform(0.7, 0.95) * height, height),
                        self._broad,
                    )
            for along in self._places(section, 14):
                height = random.uniform(0.6, 1.8)
                self._put(
                    along, side, 2.6 + random.exponential(4), (1.8 * height, height), self._bushes
                )
            if kind.built_up:
                for along in self._places(section, 26, regular=True):
                    self._put(
                        along,
                        side,
                        random.uniform(10, 14),
                        (10, random.uniform(6, 8)),
                        self._houses,
                    )
            elif len(kind.markings) > 1:
                for along in self._places(section, 25, regular=True):
                    self._put(along, side, 0.8, (0.12, 1.0), self._posts)
        if kind.built_up:
            for along in self._places(section, 35, regular=True):
                self._put(along, -1, 0.7, (0.8, 6.5), self._lamps, LAMP)
        if kind.lanes > 1:
            for along in self._places(section, 130):
                sprite = self._cars[random.integers(len(self._cars))]
                self.scenery.things.append(Thing(along, kind.lane_width, 1.8, 1.45, sprite, CAR))


def plant(random: Generator, layout: Layout, weather: Weather) -> Scenery:
    planter = _Planter(random, layout, weather)
    for section in layout.sections:
        planter.furnish(section)
    return planter.scenery
