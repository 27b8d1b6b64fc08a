"""One seeded world, and its picture from any pose."""

import math

import cv2
import msgspec
import numpy as np

from ...runtime.arrays import Floats, Pixels
from ...runtime.camera import Camera, Region
from . import kernels, sky, sprites
from .conditions import CONDITIONS, Weather, rgb
from .driver import START, drive_road
from .ground import COLUMN, COLUMNS, paint_ground
from .layout import STEP, Layout, plan_road
from .plan import ROADS, DrivePlan
from .scenery import CAR, FIXED, LAMP, plant

SIGHT = 160.0  # m; nothing further is drawn but the ground
_NEAREST = 0.8  # m
_LEVELS = 7
_NOISE_SHIFTS = 65536


class World:
    """Renders the camera's whole frame, or only `region` of it. Safe to share between threads."""

    def __init__(
        self, plan: DrivePlan, camera: Camera, region: Region | None = None, scale: float = 1.0
    ) -> None:
        """The world is always full size. A small car's camera is raised to suit it."""
        self.scale = scale
        camera = msgspec.structs.replace(camera, mount_height=camera.mount_height / scale)
        seed = np.random.SeedSequence(
            [plan.seed, list(CONDITIONS).index(plan.condition), plan.number]
        )
        road, day, driver, things, ground, clouds = map(np.random.default_rng, seed.spawn(6))
        self._layout = layout = plan_road(
            road, START + plan.length + SIGHT, ROADS[plan.road].stretch
        )
        self._weather = weather = CONDITIONS[plan.condition](day)
        self.journey = drive_road(driver, layout, plan)
        self._sun_azimuth = (
            day.uniform(-1.6, 1.6) if weather.sun_glare else day.uniform(-math.pi, math.pi)
        )

        scenery = plant(things, layout, weather)
        self._things = np.array(scenery.things)
        self._atlas = np.stack([_with_halves(image) for image in scenery.sprites])
        self._rays = _rays(camera, region or Region(0, 0, camera.height, camera.width), weather)
        texture = paint_ground(ground, layout, weather, scenery, self._sun_azimuth)
        self._terrain = _terrain(layout, texture, camera, sky.paint_sky(clouds, weather), weather)
        self._places = np.stack(layout.to_world(self._things[:, 0], self._things[:, 1]))
        self._cars = np.flatnonzero(self._things[:, 5] == CAR)
        pixels = math.prod(self._rays.table.shape[1:])
        self._noise = weather.sensor_noise * day.standard_normal(pixels + _NOISE_SHIFTS, np.float32)

    def render(self, x: float, y: float, heading: float) -> Pixels:
        """RGB. The pose alone fixes the picture: traffic and noise follow the car's progress."""
        rays, terrain = self._rays, self._terrain
        things, roles = self._things_in_sight(x, y, heading)
        layer = self._drawn(things, mirrored=False)
        reflections = self._drawn(things, mirrored=True) if self._weather.wetness else layer[:0]
        columns, rows = kernels.locate_ground(rays, terrain, x, y, heading)
        ground = cv2.remap(terrain.atlas, columns, rows, cv2.INTER_LINEAR)
        kernels.draw_land_and_sky(layer, reflections, ground, rays, terrain, heading)
        if lights := self._lights(things, roles, heading):
            kernels.draw_glare(layer, rays, np.array(lights, np.float32))
        planes = np.empty(layer[:3].shape, np.uint8)
        kernels.expose(layer, self._noise[int(x * 7919) % _NOISE_SHIFTS :], planes)
        return np.asarray(cv2.merge(list(planes)))

    def _drawn(self, things: Floats, *, mirrored: bool) -> Floats:
        layer = np.empty((4, *self._rays.table.shape[1:]), np.float32)
        kernels.draw_things(layer, self._rays, things, self._atlas, self._terrain.haze, mirrored)
        return layer

    def _things_in_sight(self, x: float, y: float, heading: float) -> tuple[Floats, Floats]:
        layout, weather, places = self._layout, self._weather, self._places.copy()
        progress = np.searchsorted(layout.x, x) * STEP
        cars = self._things[self._cars]
        rows = ((2 * cars[:, 0] - progress) / STEP).astype(int).clip(0, layout.rows - 1)
        # Held inside the surface, for where the road narrows.
        lane = np.minimum(cars[:, 1], layout.left_edge[rows] - 1)
        places[0, self._cars] = layout.x[rows] - lane * np.sin(layout.heading[rows])
        places[1, self._cars] = layout.y[rows] + lane * np.cos(layout.heading[rows])

        cos, sin = math.cos(heading), math.sin(heading)
        ahead = cos * (places[0] - x) + sin * (places[1] - y)
        left = cos * (places[1] - y) - sin * (places[0] - x)
        seen = np.flatnonzero((ahead > _NEAREST) & (ahead < SIGHT))
        seen = seen[np.argsort(ahead[seen])]
        things = np.empty((len(seen), 9), np.float32)
        things[:, 0], things[:, 1], things[:, 2:5] = (
            ahead[seen],
            left[seen],
            self._things[seen, 2:5],
        )
        things[:, 5] = np.exp(-ahead[seen] / weather.visibility)
        things[:, 6:] = self._terrain.light
        if weather.headlights:  # dipped, so they reach little of what is tall
            beam = weather.headlights * _beam(ahead[seen], left[seen]) / (1 + things[:, 3] / 3)
            things[:, 6:] += beam[:, None]
        return things, self._things[seen, 5]

    def _lights(self, things: Floats, roles: Floats, heading: float) -> list[tuple[float, ...]]:
        weather, height = self._weather, self._rays.height
        lights: list[tuple[float, ...]] = []
        bearing = self._sun_azimuth - heading
        if weather.sun_glare and math.cos(bearing) > 0.3:
            sun = math.tan(bearing), math.tan(weather.sun_elevation) / math.cos(bearing)
            lights += [
                (*sun, 0.035, 420, 380, 280),
                (*sun, 0.3, *(weather.sun_glare * rgb((120, 92, 52)))),
            ]
        if weather.headlights:
            for (ahead, left, _, top), role in zip(
                things[roles != FIXED, :4], roles[roles != FIXED], strict=True
            ):
                if role == LAMP:
                    lights.append(
                        (left / ahead, (top - height) / ahead, 0.003 + 0.22 / ahead, 420, 320, 170)
                    )
                    continue
                radius = 0.006 + 0.2 / ahead
                facing = 1 / (1 + (left / ahead / 0.6) ** 2)
                up = (0.65 - height) / ahead
                lights += [
                    ((left + side) / ahead, up, radius, *(facing * rgb((560, 560, 520))))
                    for side in (-0.65, 0.65)
                ]
                lights.append((left / ahead, up, 5 * radius, *(facing * rgb((48, 48, 50)))))
        return lights


def _beam(ahead: Floats, left: Floats) -> Floats:
    spread = np.exp(-((left / (1.6 + 0.42 * ahead)) ** 2))
    return np.asarray(1.25 * spread * (1 - np.exp(-((ahead / 3) ** 2))) / (1 + (ahead / 22) ** 2))


def _with_halves(image: Pixels) -> Pixels:
    atlas, start, side = np.zeros((sprites.SIZE, 2 * sprites.SIZE, 4), np.uint8), 0, sprites.SIZE
    while side >= 4:
        atlas[:side, start : start + side] = cv2.resize(
            image, (side, side), interpolation=cv2.INTER_AREA
        )
        start, side = start + side, side // 2
    return atlas.view(np.uint32).ravel()


def _rays(camera: Camera, region: Region, weather: Weather) -> kernels.Rays:
    rows, columns = np.mgrid[region.top : region.bottom, region.left : region.right].astype(float)
    pixels = camera.undistorted(np.stack([columns, rows], axis=-1))
    to_ray = camera.pixel_to_ray()
    forward, leftward, upward = np.moveaxis(pixels @ to_ray[:, :2].T + to_ray[:, 2], -1, 0)
    left, up = leftward / np.maximum(forward, 1e-3), upward / np.maximum(forward, 1e-3)
    ahead = np.where(up < 0, np.minimum(camera.mount_height / np.maximum(-up, 1e-9), 2000), 0)
    elevation = np.abs(np.arctan2(up, np.hypot(1, left)))
    footprint = ahead**2 / (camera.fy * camera.mount_height)  # m of road under one row of pixels

    table = np.empty((9, *left.shape), np.float32)
    table[kernels.LEFT], table[kernels.UP], table[kernels.AHEAD] = left, up, ahead
    table[kernels.LEVEL] = np.log2(np.maximum(footprint / STEP, 1)).round().clip(0, _LEVELS - 1)
    table[kernels.CLEAR] = np.exp(-np.minimum(ahead, 300) / weather.visibility)
    table[kernels.BEAM] = weather.headlights * _beam(ahead, ahead * left)
    table[kernels.MIRROR] = (
        0.15 + 0.85 * (1 - np.sin(elevation)) ** 1.5
    )  # water mirrors at a glance
    table[kernels.SKY_ROW] = np.minimum(elevation * sky.PIXELS_PER_RADIAN, sky.ROWS - 1)
    table[kernels.SKY_COLUMN] = (np.arctan(left) + math.pi) * sky.PIXELS_PER_RADIAN
    levels = table[kernels.LEVEL].astype(np.int64)
    return kernels.Rays(
        table,
        left_range=kernels.envelope(left, 0),
        up_range=kernels.envelope(up, 1),
        levels=np.array([levels.min(axis=1), levels.max(axis=1)]),
        height=float(camera.mount_height),
        focal=float(camera.fy),
        ground_from=int(np.flatnonzero((up < 0).any(axis=1)).min(initial=len(up) - 1)),
        sky_until=int(np.flatnonzero((up >= 0).any(axis=1)).max(initial=-1)) + 1,
    )


def _terrain(
    layout: Layout, texture: Pixels, camera: Camera, panorama: Floats, weather: Weather
) -> kernels.Terrain:
    """Each level is as coarse as this camera's pixels are at the distance where it is used."""
    images = [texture]
    for level in range(1, _LEVELS):
        distance = math.sqrt(STEP * 2**level * camera.fy * camera.mount_height)
        columns = round(COLUMNS * min(1, COLUMN * camera.fx / distance))
        size = (max(2, columns), max(2, layout.rows >> level))
        images.append(cv2.resize(images[-1], size, interpolation=cv2.INTER_AREA))
    starts = np.cumsum([0] + [image.shape[1] for image in images])
    atlas = np.zeros((layout.rows, starts[-1], 4), np.uint8)
    for start, image in zip(starts, images, strict=False):
        atlas[: len(image), start : start + image.shape[1]] = image
    line = [layout.x, layout.y, np.cos(layout.heading), np.sin(layout.heading)]
    return kernels.Terrain(
        line=np.stack(line, axis=1).astype(np.float32),
        row_at_x=np.searchsorted(layout.x, np.arange(0, layout.x[-1], STEP)).astype(np.uint32),
        atlas=atlas,
        levels=np.array(
            [(starts[n], *image.shape[:2]) for n, image in enumerate(images)], np.float32
        ),
        sky=cv2.cvtColor(cv2.convertScaleAbs(panorama), cv2.COLOR_RGB2RGBA).view(np.uint32).ravel(),
        light=rgb(weather.light),
        haze=rgb(weather.horizon),
    )
