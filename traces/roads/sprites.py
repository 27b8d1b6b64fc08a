"""Pictures of what stands beside a road: square RGBA, with the ground at the bottom edge."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from ...runtime.arrays import Pixels
from .conditions import Colour

SIZE = 256
_BARK = (66, 54, 44)
_SNOW = (232, 236, 244)


class _Sketch:
    """Coordinates run from 0 to 1, with y up. Colours end up multiplied by their alpha."""

    def __init__(self) -> None:
        self.image: Pixels = np.zeros((SIZE, SIZE, 4), np.uint8)

    @staticmethod
    def _point(x: float, y: float) -> tuple[int, int]:
        return round(x * SIZE), round((1 - y) * SIZE)

    @staticmethod
    def _ink(colour: Colour, shade: float) -> tuple[float, ...]:
        return (*(min(255.0, float(channel * shade)) for channel in colour), 255.0)

    def line(
        self, start: tuple[float, float], end: tuple[float, float], width: float, colour: Colour
    ) -> None:
        thickness = max(1, round(width * SIZE))
        cv2.line(
            self.image, self._point(*start), self._point(*end), self._ink(colour, 1), thickness
        )

    def dot(self, x: float, y: float, radius: float, colour: Colour, shade: float = 1) -> None:
        cv2.circle(
            self.image, self._point(x, y), round(radius * SIZE), self._ink(colour, shade), -1
        )

    def shape(self, corners: list[tuple[float, float]], colour: Colour, shade: float = 1) -> None:
        cv2.fillPoly(
            self.image, [np.array([self._point(*c) for c in corners])], self._ink(colour, shade)
        )

    def box(
        self, left: float, bottom: float, right: float, top: float, colour: Colour, shade: float = 1
    ) -> None:
        self.shape([(left, bottom), (right, bottom), (right, top), (left, top)], colour, shade)

    def foliage(self, random: Generator, x: float, y: float, radius: float, colour: Colour) -> None:
        """A clump of leaves, lit from above."""
        depth = random.uniform(0.75, 1.15)
        for across, up, size, shade in random.standard_normal((60, 4)).clip(-2, 2).tolist():
            light = depth * (0.9 + 0.17 * up + 0.1 * shade)
            self.dot(
                x + across * radius / 2, y + up * radius / 2.4, 0.011 + 0.003 * size, colour, light
            )

    def branches(
        self, random: Generator, x: float, y: float, angle: float, length: float, depth: int
    ) -> None:
        end = (x + length * math.sin(angle), y + length * math.cos(angle))
        self.line((x, y), end, 0.0007 * depth**2, _BARK)
        for turn in (-0.5, 0.5, 0.0)[: 0 if depth == 1 else 2 + depth % 2]:
            bent = 0.85 * angle + turn + random.uniform(-0.25, 0.25)
            self.branches(random, *end, bent, length * random.uniform(0.62, 0.8), depth - 1)


def bare_tree(random: Generator) -> Pixels:
    sketch = _Sketch()
    sketch.branches(random, 0.5, 0, 0, 0.27, 7)
    return sketch.image


def leafy_tree(random: Generator, colour: Colour) -> Pixels:
    sketch = _Sketch()
    sketch.branches(random, 0.5, 0, 0, 0.26, 6)
    for angle, reach in zip(
        random.uniform(0, 2 * np.pi, 34), np.sqrt(random.random(34)), strict=True
    ):
        x, y = 0.5 + 0.36 * reach * math.cos(angle), 0.61 + 0.28 * reach * math.sin(angle)
        sketch.foliage(random, x, y, 0.095, colour)
    return sketch.image


def conifer(random: Generator, snowy: bool) -> Pixels:
    sketch = _Sketch()
    sketch.line((0.5, 0), (0.5, 0.9), 0.045, _BARK)
    green = (random.uniform(30, 46), random.uniform(62, 82), random.uniform(40, 52))
    for height in np.linspace(0.2, 0.99, 420):
        x = 0.5 + random.uniform(-1, 1) * 0.48 * (1.02 - height) / 0.82
        tip = (x, height - 0.05 - 0.16 * abs(x - 0.5))
        laden = snowy and random.random() < 0.3
        bough = [(0.5, height), tip, (0.5 + 0.6 * (x - 0.5), tip[1] - 0.01)]
        sketch.shape(
            bough,
            _SNOW if laden else green,
            random.uniform(0.8, 1) if laden else random.uniform(0.55, 1.3),
        )
    return sketch.image


def bush(random: Generator, colour: Colour, snowy: bool) -> Pixels:
    sketch = _Sketch()
    for angle, reach in zip(random.uniform(0, np.pi, 26), np.sqrt(random.random(26)), strict=True):
        x, y = 0.5 + 0.33 * reach * math.cos(angle), 0.06 + 0.7 * reach * math.sin(angle)
        sketch.foliage(random, x, y, 0.16, _SNOW if snowy and y > 0.4 else colour)
    return sketch.image


def house(random: Generator, snowy: bool) -> Pixels:
    sketch = _Sketch()
    walls = ((214, 206, 188), (156, 86, 66), (150, 166, 178), (226, 224, 216))[random.integers(4)]
    sketch.box(0.06, 0, 0.94, 0.6, walls)
    for board in np.arange(0.03, 0.6, 0.04):
        sketch.box(0.06, board, 0.94, board + 0.003, walls, 0.85)
    sketch.box(0.68, 0.8, 0.75, 1, (120, 70, 58))
    sketch.shape(
        [(0, 0.58), (1, 0.58), (0.84, 0.92), (0.16, 0.92)], _SNOW if snowy else (78, 68, 68)
    )
    for left in (0.14, 0.44, 0.74):
        for bottom in (0.09, 0.37):
            sketch.box(left - 0.012, bottom - 0.012, left + 0.132, bottom + 0.162, (236, 236, 232))
            sketch.box(left, bottom, left + 0.12, bottom + 0.15, (48, 60, 74))
    sketch.box(0.44, 0, 0.56, 0.24, (84, 50, 38))
    return sketch.image


def lamp() -> Pixels:
    sketch = _Sketch()
    sketch.box(0.42, 0, 0.58, 0.96, (92, 96, 100))
    sketch.box(0.05, 0.96, 0.95, 1, (190, 190, 184))
    return sketch.image


def marker_post() -> Pixels:
    sketch = _Sketch()
    sketch.box(0, 0, 1, 1, (228, 228, 224))
    sketch.box(0, 0.68, 1, 0.88, (30, 30, 30))
    return sketch.image


def oncoming_car(random: Generator) -> Pixels:
    sketch = _Sketch()
    paint = ((170, 32, 30), (206, 208, 212), (36, 62, 124), (44, 46, 50))[random.integers(4)]
    sketch.box(0.02, 0, 0.98, 0.2, (16, 16, 18))
    sketch.shape([(0, 0.16), (1, 0.16), (0.99, 0.58), (0.82, 1), (0.18, 1), (0.01, 0.58)], paint)
    sketch.shape([(0.11, 0.64), (0.89, 0.64), (0.78, 0.94), (0.22, 0.94)], (52, 66, 80))
    sketch.box(0.28, 0.26, 0.72, 0.46, (22, 22, 24))
    for left in (0.05, 0.76):
        sketch.box(left, 0.39, left + 0.19, 0.5, (244, 242, 226))
    return sketch.image
