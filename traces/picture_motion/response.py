"""How a car's turning follows its logged steering: through a centre, a gain, a dead time and a lag."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Floats
from .estimates import UNKNOWN, Estimate, margins
from .turning import MIN_SECONDS, SeenTurning

# The yaw rate that each entry asks for, at a gain and with an offset taken from the steering.
Asking = Callable[[float, float], Floats]

CLEAR_CORRELATION = 0.7
_DELAYS = np.arange(-12, 17) / 20  # s
_PAUSE = 1.0  # s that a gap is taken to last
_SETTLING = 0.3  # s after a gap, in which the car still answers to steering that is unknown
_COMPARING = 0.15  # s of smoothing, for the correlation
_PART, _MIN_PARTS = 3.0, 7  # s; and how many at least
_ROUNDS = 7
# A lag is a mixture of delays: these shares of its time constant, in equal parts.
_LEFT = np.linspace(1, 1e-12, 17)
_LAG_SHARES = -16 * np.diff(_LEFT * (1 - np.log(_LEFT)))
# The errors that all parts of a drive may share: of the gain, in rad/s, and in s.
_LEAST_GAIN, _LEAST_RATE, _LEAST_TIME = 0.02, 0.002, 0.02


class Response(NamedTuple):
    correlation: float | None = None  # at the best delay; None if there is nothing to compare
    gain: Estimate = UNKNOWN  # the picture's turning over the log's
    offset: Estimate = UNKNOWN  # in the steering's units
    delay: Estimate = UNKNOWN  # s: the dead time and the lag together
    lag: Estimate = UNKNOWN  # s

    @property
    def flipped(self) -> bool:
        return (self.correlation or 0.0) < -CLEAR_CORRELATION


def answered(rates: Floats, steps: Floats, delay: float, lag: float = 0.0) -> Floats:
    """The yaw rate in each step, of a car that is asked for those. `delay` includes the `lag`."""
    lengths = np.where(steps > 0, steps, _PAUSE)
    # The first rate and the last hold beyond the ends.
    ends = np.cumsum([0, 10, *lengths, 10])
    headings = np.cumsum([0, 10 * rates[0], *(rates * lengths), 10 * rates[-1]])
    delays = delay + lag * (_LAG_SHARES - 1) if lag else np.array([delay])
    reached = sum(np.interp(ends[1:-1] - each, ends, headings) for each in delays)
    return np.asarray(np.diff(reached) / len(delays) / lengths)


def fit_response(seen: SeenTurning, asking: Asking, spread: float) -> Response:
    """`spread` is the size of an ordinary steering value."""
    steps = seen.steps
    clock = np.cumsum(steps)
    resumed = np.maximum.accumulate(np.where(steps > 0, 0, clock))
    used = seen.known & (clock - resumed > _SETTLING)
    if steps[used].sum() < MIN_SECONDS:
        return Response()

    def compared(turns: Floats) -> Floats:
        rates = seen.mean_rates(turns, _COMPARING)[used]
        return np.asarray(rates - rates.mean())

    pictured, stated = compared(seen.turns), asking(1.0, 0.0)
    if not (np.ptp(stated[used]) > 1e-6 and spread > 0 and pictured.any()):
        return Response(0.0)
    products = []
    for delay in _DELAYS:
        logged = compared(steps * answered(stated, steps, delay))
        products.append((logged @ pictured, max(logged @ logged, 1e-18)))
    shared, own = np.array(products).T
    correlations = shared / np.sqrt(own * (pictured @ pictured))
    best = int(np.abs(correlations).argmax())
    if correlations[best] < CLEAR_CORRELATION:
        return Response(float(correlations[best]))

    # For a given sum of the two, a lag shows in proportion to its square.
    def misses(gain: float, offset: float, delay: float, squared_lag: float) -> Floats:
        rates = answered(asking(gain, offset), steps, delay, math.sqrt(squared_lag))
        return seen.mean_rates(steps * rates - seen.turns)[used]

    gain = shared[best] / own[best]
    nudges = np.array([0.01 * gain, 0.01 * spread, 0.005, 0.002])
    start = np.array([gain, 0.0, _DELAYS[best], 0.0])
    parts = clock[used] // min(_PART, clock[-1] / _MIN_PARTS)
    found, errors, offset_effect = _least_misses(misses, start, nudges, parts)
    gain, offset, delay, squared_lag = found.tolist()
    lag = math.sqrt(squared_lag)
    lags = math.sqrt(max(squared_lag - errors[3], 0)), math.sqrt(squared_lag + errors[3])
    return Response(
        float(correlations[best]),
        Estimate(gain, math.hypot(errors[0], _LEAST_GAIN * gain)),
        Estimate(offset, math.hypot(errors[1], _LEAST_RATE / offset_effect)),
        Estimate(delay, math.hypot(errors[2], _LEAST_TIME)),
        Estimate(lag, math.hypot(max(lag - lags[0], lags[1] - lag), _LEAST_TIME)),
    )


def _least_misses(
    misses: Callable[..., Floats], start: Floats, nudges: Floats, parts: Floats
) -> tuple[Floats, Floats, float]:
    """By Gauss and Newton: the four values, their margins, and the rad/s in a unit of offset."""
    values = start
    for _ in range(_ROUNDS):
        now = misses(*values)
        effects = np.stack([misses(*nudged) - now for nudged in values + np.diag(nudges)], axis=1)
        # A skid, or a lorry that fills the picture, must not count for much.
        weights = 1 / (1 + (now / max(5 * float(np.median(np.abs(now))), 1e-9)) ** 2)
        weighted = effects * weights[:, None]
        move = -np.linalg.lstsq(weighted.T @ effects, weighted.T @ now, rcond=None)[0]
        if values[3] + move[3] * nudges[3] < 0:  # no lag, and the rest as best suits that
            move[3] = -values[3] / nudges[3]
            rest = weighted[:, :3].T @ (now + move[3] * effects[:, 3])
            move[:3] = -np.linalg.lstsq(weighted[:, :3].T @ effects[:, :3], rest, rcond=None)[0]
        values = values + nudges * move.clip(-50, 50)
        values[3] = max(values[3], 0.0)
    slopes = np.add.reduceat(weighted * now[:, None], np.unique(parts, return_index=True)[1])
    stiffness = (effects * (weights * (2 * weights - 1))[:, None]).T @ effects
    errors = nudges * np.hypot(margins(stiffness, slopes), move)
    return values, errors, max(float(np.abs(effects[:, 1]).mean() / nudges[1]), 1e-9)
