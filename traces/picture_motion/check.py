"""A trace's turning against its picture's: the faults that silently ruin training."""

from dataclasses import replace

import msgspec
import numpy as np

from ...runtime.arrays import Floats
from ...runtime.progress import Progress, silent
from ..trace import Trace
from .aim import aimed, find_aim
from .estimates import Estimate
from .overlay import find_overlay
from .response import Response, fit_response
from .turning import SeenTurning, see_turning

WINDOWS, WINDOW_FRAMES = 10, 150  # so that a long drive costs no more than a short one
# What a measured turning may be off by, and still be sound.
MAX_SCALE_ERROR = 1.5  # either way
MAX_OFFSET = 0.03  # rad/s
MAX_DELAY = 0.1  # s, either way
_HORIZON_MARGIN = 0.05  # rad
FLIPPED = "The steering's sign is flipped: the picture turns the other way."


class MotionCheck(msgspec.Struct, frozen=True, kw_only=True):
    """The figures are None where the drive is too short, straight or featureless to give them."""

    correlation: float | None = None
    scale: float | None = None  # logged turning over the picture's
    delay_ms: float | None = None  # of the steering, after the picture
    horizon: float | None = None  # as a share of the frame's height
    faults: list[str] = []

    @property
    def flipped(self) -> bool:
        return Response(self.correlation).flipped


def check_motion(trace: Trace, progress: Progress = silent) -> tuple[MotionCheck, SeenTurning]:
    overlay, motion = find_overlay(trace), trace.motion
    aim = find_aim(trace, overlay, progress)
    camera = aimed(trace.camera, aim)
    seen = see_turning(replace(_in_windows(trace), camera=camera), overlay, progress)
    check = judge(motion.curvatures * motion.speeds, seen)
    if aim.pitch.margin < _HORIZON_MARGIN:
        check = msgspec.structs.replace(check, horizon=camera.horizon_share())
    return check, seen


def _in_windows(trace: Trace) -> Trace:
    """With only those frames usable where the steering changes most."""
    motion = trace.motion
    parts = [
        part
        for segment in motion.segments()
        for part in np.array_split(segment, -(-len(segment) // WINDOW_FRAMES))
    ]
    parts.sort(key=lambda part: -len(part) * float(np.var(motion.curvatures[part])))
    usable = np.isin(np.arange(len(motion.times)), np.concatenate(parts[:WINDOWS]))
    return replace(trace, motion=replace(motion, usable=usable))


def judge(yaw_rates: Floats, seen: SeenTurning) -> MotionCheck:
    trusted = not seen.objection
    if not trusted and (seen := seen.with_glimpses()).objection:
        return MotionCheck()
    response = fit_response(
        seen, lambda gain, offset: gain * (yaw_rates - offset), float(yaw_rates.std())
    )
    if response.flipped:
        return MotionCheck(correlation=response.correlation, faults=[FLIPPED])
    if not trusted:
        return MotionCheck(
            correlation=None if np.isnan(response.gain.value) else response.correlation
        )
    if np.isnan(response.gain.value):
        return _unfitted(yaw_rates, seen, response.correlation)
    gain, offset, delay = response.gain, response.offset, response.delay
    if not gain.differs_from(0.0):  # on a straight road, only the mean shows anything
        return _unfitted(yaw_rates, seen, None)
    faults = []
    if _outside(gain, 1 / MAX_SCALE_ERROR, MAX_SCALE_ERROR):
        faults.append(
            f"The steering turns the car {1 / gain.value:.2g} times as fast as the picture turns."
        )
    if _outside(offset, -MAX_OFFSET, MAX_OFFSET):
        faults.append(_off_centre(offset.value))
    if _outside(delay, -MAX_DELAY, MAX_DELAY):
        faults.append(
            f"The steering is {abs(delay.value) * 1000:.0f} ms "
            f"{'early' if delay.value > 0 else 'late'} against the picture."
        )
    return MotionCheck(
        correlation=response.correlation,
        scale=1 / gain.value,
        delay_ms=-1000 * delay.value,
        faults=faults,
    )


def _unfitted(yaw_rates: Floats, seen: SeenTurning, correlation: float | None) -> MotionCheck:
    if correlation is not None and seen.turns_clearly:
        how = "hardly follows it" if correlation else "never changes"
        fault = (
            f"The picture turns, and the steering {how}. Check its column or topic, and its clock."
        )
        return MotionCheck(correlation=correlation, faults=[fault])
    offset = float(np.sum((yaw_rates * seen.steps - seen.turns)[seen.known])) / seen.seconds
    return MotionCheck(faults=[_off_centre(offset)] if abs(offset) > MAX_OFFSET else [])


def _off_centre(offset: float) -> str:
    side = "left" if offset > 0 else "right"
    return f"The steering is off centre: it turns {abs(offset):.2f} rad/s further {side} than the picture."


def _outside(estimate: Estimate, low: float, high: float) -> bool:
    return estimate.value + estimate.margin < low or estimate.value - estimate.margin > high
