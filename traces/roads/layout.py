"""Where a road goes, and what kind of road it is along the way.

Road coordinates: `along` the middle of our lane, and `across` it, positive left.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from ...runtime.arrays import Floats
from .conditions import Colour

STEP = 0.125  # m between the entries of every per-row array
MAX_CURVATURE = 0.02  # 1/m
# Keeps the road a function of the world's x, so that it never meets itself.
MAX_HEADING = 0.75  # rad

_WHITE, _YELLOW = (232, 232, 226), (224, 180, 52)


@dataclass(frozen=True)
class Marking:
    lanes: float  # its place, in lane widths to the left
    colour: Colour = _WHITE
    dashed: bool = False
    shift: float = 0.0  # m


@dataclass(frozen=True, kw_only=True)
class RoadKind:
    lane_width: float
    lanes: int = 2  # ours is the rightmost
    shoulder: float = 0.25
    markings: tuple[Marking, ...] = ()
    gravel: bool = False
    built_up: bool = False  # kerbs, pavements, houses and lamps


_EDGES = (Marking(-0.5), Marking(1.5))
KINDS = (
    RoadKind(lane_width=3.3, markings=(*_EDGES, Marking(0.5, dashed=True))),
    RoadKind(
        lane_width=3.5,
        shoulder=0.8,
        markings=(*_EDGES, Marking(0.5, _YELLOW, shift=-0.13), Marking(0.5, _YELLOW, shift=0.13)),
    ),
    RoadKind(lane_width=3.1, shoulder=0.1, markings=(Marking(0.5, _YELLOW, dashed=True),)),
    RoadKind(lane_width=3.3, markings=(Marking(0.5, dashed=True),), built_up=True),
    RoadKind(lane_width=4.2, lanes=1, shoulder=0.1),
    RoadKind(lane_width=4.4, lanes=1, shoulder=0.0, gravel=True),
)


@dataclass(frozen=True)
class Section:
    rows: slice
    kind: RoadKind
    woods: float  # 0 is open country, 1 is forest


@dataclass(frozen=True, eq=False)
class Layout:
    x: Floats
    y: Floats
    heading: Floats
    curvature: Floats
    left_edge: Floats  # of the surface
    right_edge: Floats
    sections: list[Section]

    @property
    def rows(self) -> int:
        return len(self.x)

    def to_world(self, along: Floats, across: Floats) -> tuple[Floats, Floats]:
        grid = np.arange(self.rows) * STEP
        x, y, heading = (
            np.interp(along, grid, values) for values in (self.x, self.y, self.heading)
        )
        return x - across * np.sin(heading), y + across * np.cos(heading)


def plan_road(random: Generator, length: float, stretch: float = 1.0) -> Layout:
    rows = round(length / STEP)
    curvature = _curvatures(random, rows, stretch)
    heading = np.cumsum(curvature) * STEP
    sections, first = [], 0
    left, right = np.empty(rows), np.empty(rows)
    while first < rows:
        kind = KINDS[random.integers(len(KINDS))]
        span = slice(first, min(rows, first + round(random.uniform(120, 300) / STEP)))
        sections.append(Section(span, kind, random.uniform(0.05, 0.35 if kind.built_up else 1)))
        left[span] = (kind.lanes - 0.5) * kind.lane_width + kind.shoulder
        right[span] = -0.5 * kind.lane_width - kind.shoulder
        first = span.stop
    x, y = (np.cumsum(part(heading)) * STEP for part in (np.cos, np.sin))
    return Layout(x, y, heading, curvature, smoothed(left, 20), smoothed(right, 20), sections)


def smoothed(values: Floats, metres: float) -> Floats:
    return np.asarray(cv2.blur(values[:, None], (1, round(metres / STEP)))[:, 0])


def _curvatures(random: Generator, rows: int, stretch: float) -> Floats:
    """Straights and arcs, eased into each other as real roads are."""
    pieces, heading, total = [], 0.0, 0
    while total < rows:
        straight = np.zeros(
            round(random.choice([5, 20, 45, 100]) * random.uniform(0.5, 1.3) * stretch / STEP)
        )
        curvature = random.uniform(0.003, MAX_CURVATURE) / stretch**2
        side = 1 if random.random() < 0.5 - heading / (2 * MAX_HEADING) else -1
        turn = min(curvature * random.uniform(35, 90) * stretch, MAX_HEADING - side * heading)
        bend = np.full(int(turn / curvature / STEP), side * curvature)
        heading += bend.sum() * STEP
        pieces += [straight, bend]
        total += len(straight) + len(bend)
    return smoothed(np.concatenate(pieces), 18 * stretch)[:rows]
