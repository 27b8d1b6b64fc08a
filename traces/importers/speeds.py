"""The speed of a log that has none: from the road's motion, and the throttle where that fails."""

import numpy as np

from ...runtime.arrays import Floats
from ..picture_motion.estimates import Estimate, smoothed
from ..picture_motion.ground import GroundSpeed

_EASING = 10  # frames over which the speed follows a change of throttle, or of its estimate
_MIN_CORRELATION = 0.7


def usual_speed(ground: GroundSpeed) -> Estimate:
    usual = float(np.median(ground.speeds[ground.speeds > 0]))
    return Estimate(usual, usual * max(3 * ground.scatter, 0.05))


def filled(ground: GroundSpeed, throttle: Floats | None) -> tuple[Floats, bool]:
    """A speed for every entry, and whether the throttle helped."""
    moving = np.flatnonzero(ground.speeds > 0)
    measured = ground.speeds[moving]
    trend: Floats = np.zeros(len(ground.speeds))
    if throttle is not None and np.ptp((eased := _eased(throttle))[moving]) > 1e-6:
        slope = np.polyfit(eased[moving], measured, 1)[0]
        if slope * eased[moving].std() > _MIN_CORRELATION * measured.std():
            trend = slope * eased.clip(eased[moving].min(), eased[moving].max())
    rough = trend + np.interp(np.arange(len(trend)), moving, measured - trend[moving])
    speeds = _eased(rough.clip(measured.min(), measured.max()))
    return np.where(ground.speeds == 0, 0.0, speeds), bool(trend.any())


def _eased(values: Floats) -> Floats:
    return smoothed(values, _EASING / 2) / smoothed(np.ones(len(values)), _EASING / 2)
