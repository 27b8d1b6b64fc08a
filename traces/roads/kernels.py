"""The per-pixel loops. Each pixel is a ray, so any lens and mounting renders alike.

A ray is given by two slopes in the car's axes: metres left, and metres up, per metre ahead.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from ...runtime.arrays import Floats, Indices, Pixels
from . import sky
from .ground import COLUMN, COLUMNS, RIGHTMOST
from .layout import STEP
from .sprites import SIZE as SPRITE_SIZE

_compiled = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
_f = np.float32
_FIELD_BAND = 50.0  # columns at each side of the ground that repeat out to the horizon
_OPAQUE = 0.004

# Planes of `Rays.table`.
LEFT, UP, AHEAD, LEVEL, CLEAR, BEAM, MIRROR, SKY_ROW, SKY_COLUMN = range(9)


class Rays(NamedTuple):
    table: Floats  # [9, rows, columns]
    left_range: Floats  # see `envelope`
    up_range: Floats
    levels: Indices  # [2, rows]: the finest and coarsest level of detail in each row
    height: float  # of the camera
    focal: float
    ground_from: int  # the first row that sees any ground
    sky_until: int  # the row after the last that sees any sky


class Terrain(NamedTuple):
    line: Floats  # [rows, 4]: x, y, cosine and sine of the heading
    row_at_x: Indices  # every STEP metres
    atlas: Pixels  # the ground, at each level of detail side by side
    levels: Floats  # [levels, 3]: first column, rows and columns
    sky: Pixels  # flat, as little-endian RGBA words
    light: Floats
    haze: Floats


def envelope(slopes: Floats, axis: int) -> Floats:
    """Bounds on the slopes in each column (axis 0) or row (1), negated so that they are sorted."""
    least = np.minimum.accumulate(slopes.min(axis))
    greatest = np.maximum.accumulate(slopes.max(axis)[::-1])[::-1]
    return -np.array([least, greatest], np.float32)


@_compiled
def _span(ranges: Floats, low: float, high: float) -> tuple[int, int]:
    """The rows or columns that may hold a slope between `low` and `high`."""
    return int(np.searchsorted(ranges[0], _f(-high))), int(np.searchsorted(ranges[1], _f(-low)))


@_compiled
def _byte(word: np.uint32, channel: int) -> np.float32:
    return _f(np.int32(np.uint32(word >> np.uint32(8 * channel)) & np.uint32(255)))


@_compiled
def draw_things(
    layer: Floats, rays: Rays, things: Floats, atlas: Pixels, haze: Floats, mirrored: bool
) -> None:
    """Composite upright pictures, nearest first, into [4, rows, columns]: RGB and what still shows through.

    A thing is: ahead, left, width, height, sprite, clearness, and the red, green and blue of its light.
    """
    lefts, ups = rays.table[LEFT].reshape(-1), rays.table[UP].reshape(-1)
    reds, greens, blues, throughs = layer.reshape(4, -1)
    reds[:], greens[:], blues[:], throughs[:] = 0, 0, 0, 1
    size, columns, sign = SPRITE_SIZE, layer.shape[2], _f(-1.0 if mirrored else 1.0)
    texels, blank = np.empty(columns, np.uint32), atlas.shape[1] - 1  # the last texel is unused
    for thing in things:
        ahead, left, width, height = thing[0], thing[1], thing[2], thing[3]
        image, clear = atlas[int(thing[4])], thing[5]
        foot, top = -rays.height / ahead, (sign * height - rays.height) / ahead
        first_row, end_row = _span(rays.up_range, min(foot, top), max(foot, top))
        first, end = _span(rays.left_range, (left - width / 2) / ahead, (left + width / 2) / ahead)
        # The atlas holds each sprite at full size, then at halves of it, side by side.
        side, start = size, 0
        while side > 4 and side > (0.7 if mirrored else 1.6) * height * rays.focal / ahead:
            start, side = start + side, side // 2
        u_gain, u_base = _f(-ahead * side / width), _f((left / width + 0.5) * side)
        v_gain, v_base = (
            _f(-sign * ahead * side / height),
            _f((1 - sign * rays.height / height) * side),
        )
        if first >= end:
            continue
        count, limit = end - first, _f(side)
        red, green, blue = clear * thing[6], clear * thing[7], clear * thing[8]
        veil = (_f(1) - clear) * _f(1 / 255)
        red_veil, green_veil, blue_veil = veil * haze[0], veil * haze[1], veil * haze[2]
        for row in range(first_row, end_row):
            base = np.uint64(row * columns + first)
            for at in range(count):
                pixel = base + np.uint64(at)
                u, v = u_base + u_gain * lefts[pixel], v_base + v_gain * ups[pixel]
                inside = (u >= 0) & (u < limit) & (v >= 0) & (v < limit)
                texels[at] = np.int32(v) * 2 * size + start + np.int32(u) if inside else blank
            for at in range(count):
                texels[at] = image[texels[at]]
            for at in range(count):
                pixel, texel = base + np.uint64(at), texels[at]
                through, alpha = throughs[pixel], _byte(texel, 3)
                reds[pixel] += through * (_byte(texel, 0) * red + alpha * red_veil)
                greens[pixel] += through * (_byte(texel, 1) * green + alpha * green_veil)
                blues[pixel] += through * (_byte(texel, 2) * blue + alpha * blue_veil)
                left_over = through * (_f(1) - alpha * _f(1 / 255))
                throughs[pixel] = left_over if left_over > _OPAQUE else _f(0)


@_compiled
def locate_ground(rays: Rays, terrain: Terrain, x: float, y: float, heading: float) -> Floats:
    """[2, rows, columns]: where in the ground's atlas each ray from `rays.ground_from` down lands."""
    table, first, width = rays.table, rays.ground_from, rays.table.shape[2]
    line, row_at_x, levels = terrain.line, terrain.row_at_x, terrain.levels
    places = np.empty((2, table.shape[1] - first, width), np.float32)
    cos, sin, x0, y0 = _f(math.cos(heading)), _f(math.sin(heading)), _f(x), _f(y)
    last, last_x, per_step = _f(len(line) - 1), _f(len(row_at_x) - 1), _f(1 / STEP)
    xs, ys = np.empty(width, np.float32), np.empty(width, np.float32)
    nearest = np.empty(width, np.uint32)
    # Short passes over a row: the look-ups of neighbouring pixels then overlap, and the sums vectorise.
    for index in range(places.shape[1]):
        aheads, lefts, details = (
            table[AHEAD, first + index],
            table[LEFT, first + index],
            table[LEVEL, first + index],
        )
        us, vs = places[0, index], places[1, index]
        for at in range(width):
            xs[at] = x0 + aheads[at] * (cos - sin * lefts[at])
            ys[at] = y0 + aheads[at] * (sin + cos * lefts[at])
            nearest[at] = np.int32(min(max(xs[at] * per_step, _f(0)), last_x))
        # Two projections onto the centre line: straight along y, then square to the road.
        for at in range(width):
            row = row_at_x[nearest[at]]
            sideways = min(max(ys[at] - line[row, 1], _f(-25)), _f(25))
            nearest[at] = np.int32(
                min(max(_f(row) + sideways * line[row, 3] * per_step, _f(0)), last)
            )
        for at in range(width):
            row = nearest[at]
            dx, dy = xs[at] - line[row, 0], ys[at] - line[row, 1]
            xs[at], ys[at] = (
                dx * line[row, 2] + dy * line[row, 3],
                dy * line[row, 2] - dx * line[row, 3],
            )
        for at in range(width):
            along = _f(np.int32(nearest[at])) + xs[at] * per_step
            column = (ys[at] - _f(RIGHTMOST)) * _f(1 / COLUMN)
            beyond = max(-column, column - _f(COLUMNS - 1))
            cycles = beyond * _f(0.5 / _FIELD_BAND)
            inward = _f(_FIELD_BAND) * (_f(1) - abs(_f(2) * (cycles - np.floor(cycles)) - _f(1)))
            repeat = along + _f(97) * np.floor(_f(2) * cycles)  # so that the repeats do not line up
            xs[at] = repeat - last * np.floor(repeat / last) if beyond > 0 else along
            ys[at] = (inward if column < 0 else _f(COLUMNS - 1) - inward) if beyond > 0 else column
        for level in range(rays.levels[0, first + index], rays.levels[1, first + index] + 1):
            start, rows, columns = levels[level, 0], levels[level, 1], levels[level, 2]
            for at in range(width):
                u = (ys[at] + _f(0.5)) * columns * _f(1 / COLUMNS) - _f(0.5)
                v = (xs[at] + _f(0.5)) * rows / (last + _f(1)) - _f(0.5)
                if details[at] == level:
                    us[at] = start + min(max(u, _f(0)), columns - _f(1))
                    vs[at] = min(max(v, _f(0)), rows - _f(1))
    return places


@_compiled
def draw_land_and_sky(
    layer: Floats, reflections: Floats, ground: Pixels, rays: Rays, terrain: Terrain, heading: float
) -> None:
    """Fill in whatever still shows through `layer`. `reflections` is empty on a dry road."""
    table, first = rays.table, rays.ground_from
    turn, wet = _f(heading * sky.PIXELS_PER_RADIAN), len(reflections) > 0
    columns = layer.shape[2]
    panorama = terrain.sky
    overhead = np.zeros(columns, np.uint32)  # the sky that a ray sees, or would see in a puddle
    # Row by row and channel by channel, with no branch inside, so that the loops use vector units.
    for row in range(layer.shape[1]):
        aheads, through = table[AHEAD, row], layer[3, row]
        if wet or row < rays.sky_until:
            sky_rows, sky_columns = table[SKY_ROW, row], table[SKY_COLUMN, row]
            for column in range(columns):
                across = min(max(sky_columns[column] + turn, _f(0)), _f(sky.COLUMNS - 1))
                overhead[column] = np.int32(sky_rows[column]) * sky.COLUMNS + np.int32(across)
            for column in range(columns):
                overhead[column] = panorama[overhead[column]]
        paints = ground[max(row - first, 0)].view(np.uint32).reshape(-1)  # little-endian RGBA
        beams, clears, mirrors = table[BEAM, row], table[CLEAR, row], table[MIRROR, row]
        for channel in range(3):
            out = layer[channel, row]
            if row < first:
                for column in range(columns):
                    out[column] += through[column] * _byte(overhead[column], channel)
                continue
            light, haze = terrain.light[channel], terrain.haze[channel]
            # Headlights are a little warm, and street lamps more so.
            beam, lamp, gloss = (
                _f(1 - 0.06 * channel),
                _f((1 - 0.28 * channel) * (not wet)),
                _f(wet),
            )
            mirrored = reflections[channel, row] if wet else aheads
            unblocked = reflections[3, row] if wet else aheads
            for column in range(columns):
                shine = _byte(paints[column], 3) * _f(1 / 255)
                paint, above = _byte(paints[column], channel), _byte(overhead[column], channel)
                colour = paint * (light + beams[column] * beam + shine * lamp)
                image = mirrored[column] + unblocked[column] * above
                colour += gloss * shine * mirrors[column] * (image - colour)
                colour = haze + clears[column] * (colour - haze)
                out[column] += through[column] * (colour if aheads[column] > 0 else above)


@_compiled
def draw_glare(layer: Floats, rays: Rays, lights: Floats) -> None:
    """A light is: its two slopes, its halo's radius as a slope, and its red, green and blue."""
    table = rays.table
    for light in lights:
        reach = 7 * light[2]
        first_row, end_row = _span(rays.up_range, light[1] - reach, light[1] + reach)
        first, end = _span(rays.left_range, light[0] - reach, light[0] + reach)
        sharpness = _f(1) / (light[2] * light[2])
        left, up = light[0], light[1]
        for row in range(first_row, end_row):
            lefts, ups = table[LEFT, row, first:end], table[UP, row, first:end]
            for channel in range(3):
                out, strength = layer[channel, row, first:end], light[3 + channel]
                for column in range(len(out)):
                    du, dv = lefts[column] - left, ups[column] - up
                    glow = _f(1) / (_f(1) + (du * du + dv * dv) * sharpness) - _f(1 / 50)
                    out[column] += max(glow, _f(0)) * strength


@_compiled
def expose(layer: Floats, noise: Floats, planes: Pixels) -> None:
    for channel in range(3):
        levels, out = layer[channel].reshape(-1), planes[channel].reshape(-1)
        for index in range(len(out)):
            out[index] = np.int32(min(max(levels[index] + noise[index] + _f(0.5), _f(0)), _f(255)))
