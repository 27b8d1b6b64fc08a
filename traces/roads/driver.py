"""The recorded driver, who drifts in the lane, cuts bends and slows for them."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ...runtime.arrays import Floats
from .layout import STEP, Layout, smoothed
from .noise import wave
from .plan import ROADS, DrivePlan

START = 20.0  # m along the road, so that there is road behind the camera
_COMFORT = 1.8  # m/s² of lateral acceleration


@dataclass(frozen=True, eq=False)
class Journey:
    """One entry per frame."""

    times: Floats
    x: Floats
    y: Floats
    heading: Floats
    speeds: Floats
    yaw_rates: Floats


def drive_road(random: Generator, layout: Layout, plan: DrivePlan) -> Journey:
    pace, frame_rate = ROADS[plan.road], plan.frame_rate
    along = np.arange(layout.rows) * STEP
    drift = random.uniform(0.07, 0.14) * wave(random, layout.rows, 35 * pace.stretch / STEP)
    cutting = random.uniform(4, 12) * smoothed(smoothed(layout.curvature, 25), 25)
    x, y = layout.to_world(along, drift + cutting)
    heading = np.arctan2(np.gradient(y), np.gradient(x))
    cruise = random.uniform(*pace.cruise) + 0.5 * wave(random, layout.rows, 90 / STEP)
    allowed = np.sqrt(_COMFORT / np.maximum(np.abs(layout.curvature), 1e-4))
    speeds = smoothed(np.minimum(cruise, allowed), 40)
    clock = np.cumsum(np.hypot(np.gradient(x), np.gradient(y)) / speeds)

    first, last = np.interp([START, START + plan.length], along, clock)
    times = np.arange(int((last - first) * frame_rate) + 2) / frame_rate
    x, y, heading = (np.interp(first + times, clock, values) for values in (x, y, heading))
    # Each frame's rates carry the car to the next frame, as a trace's reader assumes.
    gyro_noise = random.normal(0, 0.001, len(times) - 1)
    return Journey(
        times[:-1],
        x[:-1],
        y[:-1],
        heading[:-1],
        np.hypot(np.diff(x), np.diff(y)) * frame_rate,
        np.diff(heading) * frame_rate + gyro_noise,
    )
