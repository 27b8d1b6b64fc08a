"""A trace's steering against its picture's own motion: the faults that silently ruin training."""

import math

import msgspec
import numpy as np

from ..runtime.arrays import Floats, Indices
from ..runtime.progress import Progress, silent
from .image_motion import Flow, find_rise, horizon_share, track, turns
from .jobs import Advance, run_jobs
from .trace import Trace
from .video import read_frames

WINDOWS, WINDOW_FRAMES = 6, 150  # so that a long drive costs no more than a short one
MIN_SECONDS = 3.0
MIN_TURNING = 0.01  # rad/s of standard deviation
CLEAR_CORRELATION = 0.7
MAX_SCALE_ERROR = 1.5  # either way
MAX_LATE, MAX_EARLY = 0.1, 0.17  # s; a real car turns a little after its wheel does
MAX_OFFSET = 0.04  # rad/s
_STILL = 1e-5  # 1/m
_DELAYS = np.arange(-60, 61) / 100  # s
_SMOOTHING = 0.15  # s


class MotionCheck(msgspec.Struct, frozen=True, kw_only=True):
    """The figures are None where the drive is too short, straight or featureless to give them."""

    correlation: float | None = None
    scale: float | None = None  # logged turning over the picture's
    delay_ms: float | None = None  # of the steering, after the picture
    horizon: float | None = None  # as a share of the frame's height
    faults: list[str] = []

    @property
    def flipped(self) -> bool:
        return self.correlation is not None and self.correlation < -CLEAR_CORRELATION


class SeenTurning(msgspec.Struct, frozen=True):
    times: list[Floats]  # for each window
    yaw_rates: list[Floats]
    horizon: float | None


def check_motion(trace: Trace, progress: Progress = silent) -> MotionCheck:
    return judge(trace, see_turning(trace, progress))


def see_turning(trace: Trace, progress: Progress = silent) -> SeenTurning:
    motion, windows = trace.motion, _windows(trace)
    if not windows:
        return SeenTurning([], [], None)
    flows: dict[int, Flow] = {}

    def follow(entries: Indices, advance: Advance) -> None:
        flows[entries[0]] = track(read_frames(trace, motion.frame_numbers[entries]), trace.camera)
        advance(1)

    run_jobs(follow, windows, "Following the picture", len(windows), progress)
    ordered = [flows[entries[0]] for entries in windows]
    places, moves = (np.concatenate([flow[part] for flow in ordered]) for part in (0, 1))
    rise = find_rise(Flow(places, moves, ordered[0].noise), trace.camera)
    times, rates = list[Floats](), list[Floats]()
    for entries, flow in zip(windows, ordered, strict=True):
        own, turned = motion.times[entries], turns(flow, rise)[0]
        known = np.isfinite(turned)
        if known.sum() > len(known) / 2:
            times.append(((own[1:] + own[:-1]) / 2)[known])
            rates.append(_smoothed(times[-1], (turned / np.diff(own))[known]))
    return SeenTurning(times, rates, horizon_share(trace.camera, rise) if times else None)


def _windows(trace: Trace) -> list[Indices]:
    """Where the steering changes most."""
    motion = trace.motion
    parts = [
        part
        for segment in motion.segments()
        for part in np.array_split(segment, -(-len(segment) // WINDOW_FRAMES))
        if len(part) >= 10
    ]
    parts.sort(key=lambda part: -len(part) * float(np.var(motion.curvatures[part])))
    return sorted(parts[:WINDOWS], key=lambda part: part[0])


def _smoothed(times: Floats, values: Floats) -> Floats:
    weights = np.exp(-(((times[:, None] - times) / _SMOOTHING) ** 2) / 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True) @ values)


def judge(trace: Trace, seen: SeenTurning) -> MotionCheck:
    motion = trace.motion
    if sum(np.ptp(times) for times in seen.times) < MIN_SECONDS:
        return MotionCheck()
    pictured, usable = np.concatenate(seen.yaw_rates), motion.usable
    # Each entry's steering holds until the next, so it belongs half a frame later.
    middles = motion.times[usable] + np.median(np.diff(motion.times)) / 2
    rates = (motion.curvatures * motion.speeds)[usable]
    logged = np.concatenate(
        [
            _smoothed(times, np.interp(times[:, None] + _DELAYS, middles, rates))
            for times in seen.times
        ]
    )
    if pictured.std() < MIN_TURNING:
        return MotionCheck(horizon=seen.horizon)
    if np.ptp(motion.curvatures[usable]) < _STILL or not logged.std(axis=0).all():
        dead = "The picture turns, and the steering never changes. Check its column or topic."
        found = [dead] if pictured.std() > MAX_OFFSET else []
        return MotionCheck(correlation=0.0, horizon=seen.horizon, faults=found)
    correlations = np.corrcoef(pictured, logged.T)[0, 1:]
    best, at_once = int(np.abs(correlations).argmax()), len(_DELAYS) // 2
    correlation, delay = float(correlations[best]), float(_DELAYS[best])
    if abs(correlation) < CLEAR_CORRELATION:
        return MotionCheck(correlation=correlation, horizon=seen.horizon)
    scale, faults = float(logged[:, best].std() / pictured.std()), []
    if correlation < 0:
        faults.append(
            "The steering's sign is flipped: the picture turns the other way. Import it with "
            "the other --positive."
        )
    if not 1 / MAX_SCALE_ERROR < scale < MAX_SCALE_ERROR:
        faults.append(
            f"The steering turns the car {scale:.2g} times as fast as the picture turns. Check "
            "--units, --full-lock, --wheelbase, the speed and --fov."
        )
    offset = float(logged[:, best].mean() / math.copysign(scale, correlation) - pictured.mean())
    if abs(offset) > max(MAX_OFFSET, pictured.std() / 3):
        faults.append(
            f"The steering is off centre: it turns {abs(offset):.2f} rad/s further "
            f"{'left' if offset * correlation > 0 else 'right'} than the picture. Give its value on a "
            "straight road as --steering-centre."
        )
    # A smooth drive correlates at any delay, so the shift must also explain much of what is left.
    if not -MAX_EARLY <= delay <= MAX_LATE and 1 - correlation**2 < 0.8 * (
        1 - correlations[at_once] ** 2
    ):
        faults.append(
            f"The steering is {abs(delay) * 1000:.0f} ms {'late' if delay > 0 else 'early'} against "
            f"the picture. Add {delay * 1000:.0f} to --steering-delay-ms."
        )
    return MotionCheck(
        correlation=correlation,
        scale=scale,
        delay_ms=1000 * delay,
        horizon=seen.horizon,
        faults=faults,
    )
