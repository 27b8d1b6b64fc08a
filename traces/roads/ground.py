"""The ground, painted from above in road coordinates: rows run along it, and columns to the left."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from ...runtime.arrays import Floats, Pixels
from .conditions import Colour, Weather, rgb
from .layout import STEP, Layout, Section, smoothed
from .noise import field, ramp, wave
from .scenery import CAR, LAMP, Scenery

COLUMN = 0.05  # m
COLUMNS = 400
RIGHTMOST = -8.5  # m across, of column 0
ACROSS = (RIGHTMOST + COLUMN * np.arange(COLUMNS)).astype(np.float32)
_WHEEL_TRACKS = (-0.8, 0.8)


class _Painter:
    def __init__(self, random: Generator, layout: Layout) -> None:
        self.random, self.layout = random, layout
        self.shape = (layout.rows, COLUMNS)
        self.grain = self.noise(STEP, 0.07)
        self.mottle = self.noise(0.6, 0.45)
        self.patches = self.noise(7, 2.5)
        self.streaks = self.noise(14, 0.16)
        left, right = (
            edge[:, None].astype(np.float32) for edge in (layout.left_edge, layout.right_edge)
        )
        self.outside = np.maximum(ACROSS - left, right - ACROSS)  # m beyond the surface
        self.tracks = np.zeros(self.shape, np.float32)
        for section in layout.sections:
            lanes = np.arange(section.kind.lanes) * section.kind.lane_width
            wheels = np.add.outer(lanes, _WHEEL_TRACKS).reshape(-1, 1)
            self.tracks[section.rows] = np.exp(-(((ACROSS - wheels) / 0.42) ** 2)).max(axis=0)
        self.tracks = np.asarray(cv2.blur(self.tracks, (1, 120)), np.float32)
        self.planes = np.zeros((3, *self.shape), np.float32)

    def noise(self, along: float, across: float) -> Floats:
        return field(self.random, self.shape, along / STEP, across / COLUMN)

    def cover(
        self,
        colour: Colour,
        opacity: Floats,
        shade: Floats | float = 1.0,
        where: tuple[slice, slice] = np.s_[:, :],
    ) -> None:
        for plane, level in zip(self.planes, rgb(colour), strict=True):
            plane[where] += (level * shade - plane[where]) * opacity

    def verge(self, weather: Weather) -> None:
        mix = ramp(self.patches + 0.5 * self.mottle, -1.5, 1.5)
        shade = 1 + 0.11 * self.grain + 0.05 * self.mottle
        for plane, dark, light in zip(self.planes, *map(rgb, weather.grass), strict=True):
            plane[:] = (dark + (light - dark) * mix) * shade
        width = (0.35 + 0.2 * wave(self.random, self.layout.rows, 30 / STEP))[:, None].astype(
            np.float32
        )
        self.cover(
            (134, 120, 98), 0.85 * ramp(self.outside - width + 0.1 * self.mottle, 0.25, -0.1), shade
        )

    def surface(self, section: Section) -> None:
        random, kind, rows = self.random, section.kind, section.rows
        where = (rows, slice(None))
        outside, grain, mottle, tracks = (
            self.outside[rows],
            self.grain[rows],
            self.mottle[rows],
            self.tracks[rows],
        )
        if kind.gravel:
            shade = 1 + 0.08 * grain + 0.03 * mottle + 0.04 * self.streaks[rows] + 0.12 * tracks
            self.cover((146, 134, 114), ramp(outside + 0.12 * mottle, 0.2, -0.2), shade, where)
            return
        if kind.built_up:
            joints = np.where(np.arange(len(outside)) % 12, 1, 0.85).astype(np.float32)[:, None]
            self.cover((160, 158, 150), ramp(outside, 1.85, 1.8), joints + 0.025 * grain, where)
            self.cover((188, 186, 180), ramp(outside, 0.22, 0.17), 1 + 0.03 * mottle, where)
        grey = random.uniform(68, 132)
        shade = (
            1
            + 0.035 * grain
            + 0.014 * mottle
            + 0.035 * self.patches[rows]
            + 0.018 * self.streaks[rows]
        )
        shade += random.uniform(-0.11, 0.07) * tracks
        shade *= self._repairs(shade.shape)
        ragged = 0.0 if kind.built_up else 0.045
        colour = (grey * random.uniform(0.98, 1.04), grey, grey * random.uniform(0.98, 1.06))
        self.cover(colour, ramp(outside + ragged * mottle, 0.04, -0.04), shade, where)
        self._markings(section)

    def _repairs(self, shape: tuple[int, ...]) -> Floats:
        random, shade = self.random, np.ones(shape, np.float32)
        for _ in range(random.poisson(shape[0] * STEP / 45)):
            row, column = random.integers(shape[0]), random.integers(120, 270)
            patch = np.s_[
                row : row + random.integers(10, 70), column : column + random.integers(14, 50)
            ]
            shade[patch] = random.uniform(0.72, 1.15)
        for _ in range(random.poisson(shape[0] * STEP / random.uniform(5, 30))):
            direction = (4.0, 0.0) if random.random() < 0.5 else (0.0, 4.0)
            steps = random.normal(direction, 1.3, (random.integers(6, 26), 2))
            crack = np.cumsum(steps, axis=0) + np.array(
                [random.integers(110, 260), random.integers(shape[0])]
            )
            cv2.polylines(shade, [crack.astype(np.int32)], False, (0.68,))
        return shade

    def _markings(self, section: Section) -> None:
        random, rows = self.random, section.rows
        count, age = rows.stop - rows.start, random.uniform(-2.2, 0.0)
        for marking in section.kind.markings:
            across = marking.lanes * section.kind.lane_width + marking.shift
            middle = round((across - RIGHTMOST) / COLUMN)
            where = (rows, slice(middle - 3, middle + 4))
            present = ramp(
                wave(random, count, 22 / STEP), -1.45, -1.2
            )  # missing for metres at a time
            if marking.dashed:
                present *= np.arange(count) * STEP % 9 < 3.5
            stripe = ramp(np.abs(ACROSS[where[1]] - across), 0.09, 0.04)
            unworn = ramp(
                self.grain[where] + self.mottle[where] + self.patches[where], age - 2.2, age + 0.8
            )
            on_surface = self.outside[where] < 0
            self.cover(
                marking.colour, 0.92 * present[:, None] * stripe * unworn * on_surface, 1.0, where
            )

    def snow(self, amount: float) -> None:
        rough = 0.3 * self.mottle + 0.15 * self.grain
        banks = ramp(
            self.outside + 0.35 * rough + 0.1 * self.patches,
            -0.3 * amount - 0.12,
            -0.3 * amount + 0.12,
        )
        thawed = ramp(self.patches + rough, 0.6 + 2.2 * amount, 1.4 + 2.2 * amount)
        slush = ramp(
            0.45 * (self.streaks + self.patches) + rough - 2.2 * self.tracks,
            0.6 - 1.7 * amount,
            2.4 - amount,
        )
        ploughed = 1 - 0.16 * np.exp(-np.square(self.outside * 2.5))
        shade = (1 + 0.012 * self.grain + 0.018 * self.mottle + 0.015 * self.patches) * ploughed
        self.cover((230, 233, 240), np.maximum(banks * (1 - thawed), 0.85 * slush), shade)

    def leaves(self, weather: Weather) -> None:
        woods = np.empty(self.layout.rows)
        for section in self.layout.sections:
            woods[section.rows] = 0.5 + 0.5 * section.woods
        drifts = (
            1.3 * np.exp(-np.square(self.outside - 0.2)) + 0.45 * self.patches - 0.7 * self.tracks
        )
        depth = drifts + 1.7 * weather.leaves * smoothed(woods, 30)[:, None].astype(np.float32)
        for colour in weather.foliage[:3]:
            self.cover(
                colour, ramp(self.noise(0.16, 0.09) + depth, 2.35, 2.7), 0.85 + 0.1 * self.grain
            )

    def wet(self, amount: float) -> Floats:
        """Darkens the ground, and returns how well each place mirrors."""
        road = ramp(self.outside, 0.3, -0.1)
        puddles = ramp(
            self.noise(2.5, 1.0) + 0.9 * self.tracks + 0.15 * self.mottle,
            1.9 - amount,
            2.1 - amount,
        )
        self.planes *= 1 - amount * road * (0.42 + 0.15 * puddles)
        film = amount * (0.55 + 0.07 * self.streaks + 0.05 * self.grain + 0.12 * self.tracks)
        return np.asarray(road * np.maximum(film, 0.95 * puddles))

    def shadows(self, scenery: Scenery, weather: Weather, sun_azimuth: float) -> None:
        """Each thing's own outline, laid on the ground away from the sun."""
        cell = np.array([2 * COLUMN, 2 * STEP])
        shade = np.zeros((self.shape[0] // 2, COLUMNS // 2), np.uint8)
        outlines = [
            cv2.resize(image[..., 3], (64, 64), interpolation=cv2.INTER_AREA)
            for image in scenery.sprites
        ]
        for thing in scenery.things:
            away = sun_azimuth + math.pi - self.layout.heading[int(thing.along / STEP)]
            reach = (
                thing.height
                / math.tan(weather.sun_elevation)
                * np.array([math.sin(away), math.cos(away)])
            )
            breadth = thing.width * np.array([math.cos(away), -math.sin(away)])
            foot = np.array([thing.across - RIGHTMOST, thing.along])
            warp = (
                np.stack([breadth / 64, -reach / 64, foot - breadth / 2 + reach], axis=1)
                / cell[:, None]
            )
            corners = warp @ np.array([[0, 64, 0, 64], [0, 0, 64, 64], [1, 1, 1, 1]])
            left, top = np.maximum(corners.min(axis=1), 0).astype(int)
            right, bottom = np.maximum(corners.max(axis=1) + 1, 0).astype(int)
            patch = shade[top:bottom, left:right]
            if patch.size and thing.role != CAR:
                warp[:, 2] -= (left, top)
                np.maximum(
                    patch,
                    cv2.warpAffine(outlines[thing.sprite], warp, patch.shape[::-1]),
                    out=patch,
                )
        depth = cv2.resize(shade, self.shape[::-1]).astype(np.float32) * np.float32(
            weather.shadow / 255
        )
        for plane, loss in zip(
            self.planes, (1.06, 1.0, 0.84), strict=True
        ):  # the sky lights them blue
            plane *= 1 - loss * depth

    def lamplight(self, scenery: Scenery) -> Floats:
        light = np.zeros(self.shape, np.float32)
        for thing in scenery.things:
            if thing.role == LAMP:
                rows = np.arange(
                    max(0, int((thing.along - 25) / STEP)),
                    min(len(light), int((thing.along + 25) / STEP)),
                )
                squared = (rows[:, None] * STEP - thing.along) ** 2 + (
                    ACROSS - thing.across - 1.5
                ) ** 2
                light[rows] += 0.8 * (1 + squared / thing.height**2) ** -2
        return light


def paint_ground(
    random: Generator, layout: Layout, weather: Weather, scenery: Scenery, sun_azimuth: float
) -> Pixels:
    """uint8 [rows, columns, 4]: red, green, blue, and shine: gloss when wet, and lamplight at night."""
    painter = _Painter(random, layout)
    painter.verge(weather)
    for section in layout.sections:
        painter.surface(section)
    if weather.snow:
        painter.snow(weather.snow)
    if weather.leaves:
        painter.leaves(weather)
    shine: Floats = np.zeros(painter.shape, np.float32)
    if weather.wetness:
        shine = painter.wet(weather.wetness)
    elif weather.headlights:
        shine = painter.lamplight(scenery)
    if weather.shadow:
        painter.shadows(scenery, weather, sun_azimuth)
    return cv2.merge([cv2.convertScaleAbs(plane) for plane in (*painter.planes, 255 * shine)])
