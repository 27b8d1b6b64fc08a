"""How hard a recorded driver steered, and at what rate the camera ran."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .trace import Trace

SMOOTHING = 0.5  # s; a gyro's noise and a key's taps are not what the car did
QUANTILE = 0.999  # so that one jolt in a long log sets no limit


class Demands(NamedTuple):
    curvature: float  # 1/m
    lateral_acceleration: float  # m/s²
    lateral_jerk: float  # m/s³


def demands_of(traces: Sequence[Trace]) -> Demands:
    parts = [np.zeros((3, 1))]
    for trace in traces:
        motion = trace.motion
        for segment in motion.segments():
            period = float(np.median(np.diff(motion.times[segment])))
            width = max(1, round(SMOOTHING / period))
            if len(segment) < 2 * width:
                continue
            curvatures, speeds = (
                np.convolve(values[segment], np.full(width, 1 / width), "valid")
                for values in (motion.curvatures, motion.speeds)
            )
            turning = (curvatures[width:] - curvatures[:-width]) / (width * period)
            squared = speeds[width:] ** 2
            parts.append(
                np.array([curvatures[width:], curvatures[width:] * squared, turning * squared])
            )
    return Demands(*np.quantile(np.abs(np.hstack(parts)), QUANTILE, axis=1).tolist())


def frame_rate_of(traces: Sequence[Trace]) -> float:
    """In Hz, to a tenth."""
    gaps = [
        np.diff(trace.motion.times[each]) for trace in traces for each in trace.motion.segments()
    ]
    usual = np.concatenate(gaps)
    # A mean, since stamps jitter and are rounded; and without the gaps that dropped frames leave.
    return round(1 / float(usual[usual < 1.75 * np.median(usual)].mean()), 1)
