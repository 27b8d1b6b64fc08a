"""How the camera turned, from the picture alone.

Driving forwards moves every point straight away from one spot, by an amount that depends on its unknown
depth. Whatever a point moves across that line is the camera's own turning.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from ..runtime.arrays import Floats, Pixels
from ..runtime.camera import Camera

POINTS = 120
MIN_POINTS = 15
_WIDTH = 320  # pixels, at most
_TRACKING_ERROR = 0.3  # of those pixels
_REWEIGHTINGS = 6


class Flow(NamedTuple):
    """Arrays of [pair of frames, point, (left, up)], per metre ahead in vehicle axes. NaN is no point."""

    places: Floats
    moves: Floats
    noise: float  # in the same units


def track(frames: Iterable[Pixels], camera: Camera) -> Flow:
    width = min(camera.width, _WIDTH)
    zoom, pairs, previous = camera.width / width, [], None
    for frame in frames:
        grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        grey = cv2.resize(grey, (width, round(camera.height / zoom)), interpolation=cv2.INTER_AREA)
        if previous is not None:
            pairs.append(_matches(previous, grey))
        previous = grey
    pixels = camera.undistorted((np.array(pairs) + 0.5) * zoom - 0.5)
    to_ray = camera.pixel_to_ray()
    rays = pixels @ to_ray[:, :2].T + to_ray[:, 2]
    before, after = (rays[..., 1:] / np.maximum(rays[..., :1], 0.1)).swapaxes(0, 1)
    return Flow((before + after) / 2, after - before, _TRACKING_ERROR * zoom / camera.fx)


def _matches(before: Pixels, after: Pixels) -> Floats:
    matches = np.full((2, POINTS, 2), np.nan)
    # Found at half size, where it costs a quarter.
    corners = cv2.goodFeaturesToTrack(cv2.pyrDown(before), POINTS, 0.01, 4)
    if corners is not None:
        starts = 2 * corners
        ends, found, _ = cv2.calcOpticalFlowPyrLK(
            before, after, starts, starts.copy(), winSize=(11, 11), maxLevel=3
        )
        # What does not move at all is the bonnet, or a caption.
        kept = (found[:, 0] > 0) & (np.abs(ends - starts).sum(axis=(1, 2)) > 0.05)
        matches[:, : kept.sum()] = starts[kept, 0], ends[kept, 0]
    return matches


def turns(flow: Flow, rise: float = 0.0) -> tuple[Floats, float]:
    """Each pair's turn to the left, in radians, and how badly such turns explain the flow.

    `rise` is the slope of the direction of travel above the camera's stated horizon.
    """
    seen = np.isfinite(flow.places[..., 0])
    (left, up), (leftward, upward) = (np.moveaxis(np.nan_to_num(each), -1, 0) for each in flow[:2])
    radius = np.maximum(np.hypot(left, up - rise), 1e-6)

    def across(to_left: Floats, to_top: Floats) -> Floats:
        return np.asarray((left * to_top - (up - rise) * to_left) / radius)

    # What a unit of yaw, pitch and roll would do to each point.
    effects = np.stack(
        [across(-1 - left**2, -left * up), across(left * up, 1 + up**2), across(-up, left)], axis=-1
    )
    observed, weights = across(leftward, upward), seen.astype(float)
    for _ in range(_REWEIGHTINGS):  # other cars and bad matches must not count
        weighted = (effects * weights[..., None]).swapaxes(1, 2)
        rotation = np.linalg.solve(
            weighted @ effects + 1e-9 * np.eye(3), weighted @ observed[..., None]
        )
        misfit = 1 + ((observed - (effects @ rotation)[..., 0]) / flow.noise) ** 2
        weights = seen / misfit
    yaw = np.where(seen.sum(axis=1) >= MIN_POINTS, rotation[:, 0, 0], np.nan)
    return yaw, float(np.sum(np.log(misfit) * seen))


def find_rise(flow: Flow, camera: Camera) -> float:
    """The `rise` that explains the flow best, within a fifth of the frame's height."""
    some = max(1, len(flow.places) // 150)
    sample = Flow(flow.places[::some], flow.moves[::some], flow.noise)
    best, reach = 0.0, 0.2 * camera.height / camera.fy
    for _ in range(3):
        best = min(
            np.linspace(best - reach, best + reach, 9).tolist(),
            key=lambda rise: turns(sample, rise)[1],
        )
        reach /= 4
    return best


def horizon_share(camera: Camera, rise: float) -> float:
    """How far down the frame the direction of travel lies."""
    return (camera.cy - camera.fy * math.tan(camera.pitch + math.atan(rise))) / camera.height
