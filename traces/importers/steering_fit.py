"""A log's steering against its picture: the car that it describes, and the turning to train on."""

import math
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from ...runtime.arrays import Floats
from ...runtime.camera import Vehicle
from ...runtime.units import to_yaw_rates
from ..picture_motion.estimates import UNKNOWN, Estimate
from ..picture_motion.response import Response, answered, fit_response
from ..picture_motion.turning import SeenTurning
from .findings import Finding, Outcome, finding, weigh
from .steering import Steering

Source = Literal["log", "corrected log", "picture"]

_TOLERANCE, _TIME_TOLERANCE = 0.05, 0.03  # a share, and s
_LEAST_DELAY = 0.04  # s; on a smooth drive, what lies beside the bends can look like that much
_LIKELY_GAINS = (0.4, 1.75)  # beyond these, no steering's travel explains it
_DOUBT = 0.3  # where less of the picture than this share was followed, the steering takes over


class SteeringFit(NamedTuple):
    vehicle: Vehicle
    yaw_rates: Floats
    source: Source
    findings: dict[str, Finding]


def with_picture(expected: Floats, seen: SeenTurning) -> Floats:
    """The picture's yaw rates, and the `expected` ones where it fails."""
    return expected + seen.mean_rates(seen.turns - expected * seen.steps, doubt=_DOUBT)


def fit_steering(
    steering: Steering, values: Floats, speeds: Floats, seen: SeenTurning, rough_gain: float
) -> SteeringFit:
    stated, given = steering.vehicle, steering.given
    # A guessed wheelbase takes up a gain that the steering must not, or cannot.
    unlikely = not _LIKELY_GAINS[0] < rough_gain < _LIKELY_GAINS[1]
    by_wheelbase = steering.guessed_wheelbase and ("gain" in given or unlikely)

    def tuned(gain: float, offset: float) -> Vehicle:
        centred = replace(stated, steering_centre=stated.steering_centre + offset)
        if by_wheelbase:
            return replace(centred, wheelbase=stated.wheelbase / max(gain, 1e-6))
        return replace(centred, steering_gain=(stated.steering_gain or 1.0) / max(gain, 1e-6))

    spread = float(values[seen.known].std())
    response = fit_response(
        seen, lambda gain, offset: to_yaw_rates(tuned(gain, offset), values, speeds), spread
    )
    gain, offset = response.gain, response.offset
    gain_outcome = weigh(
        gain,
        None if steering.unknown_lock else 1.0,
        _TOLERANCE * gain.value,
        given="gain" in given and not by_wheelbase,
        negligible=_TOLERANCE,
        plainly_wrong=2,  # left as it was, it would scale every command that the model gives
    )
    centre_outcome = weigh(
        offset, 0.0, _TOLERANCE * max(abs(offset.value), spread), given="centre" in given
    )
    vehicle = tuned(
        gain.value if gain_outcome == "applied" else 1.0,
        offset.value if centre_outcome == "applied" else 0.0,
    )
    if vehicle != stated and steering.lock_is_travel:
        # So that no command passes ±1 on the side that the trim has shortened.
        travel = max(1 - abs(vehicle.steering_centre), 0.1) / abs(vehicle.steering_gain or 1.0)
        vehicle = replace(vehicle, full_lock=min(travel, math.radians(70)))
    vehicle, timing, delay = fit_timing(vehicle, response, steering)
    centre = Estimate(stated.steering_centre + offset.value, offset.margin)
    findings = {
        "steering centre": finding(centre_outcome, centre, option="--steering-centre"),
        "steering gain": finding(gain_outcome, gain, "times", given.get("gain", "")),
        **timing,
    }
    outcomes = {each.outcome for each in findings.values()}
    rates = to_yaw_rates(vehicle, values, speeds)
    expected = answered(rates, seen.steps, delay, vehicle.steering_lag) if delay else rates
    source: Source = "corrected log" if "applied" in outcomes else "log"
    if "overruled" not in outcomes and ("applied" in outcomes or _is_off(response, steering)):
        expected, source = with_picture(expected, seen), "picture"
    return SteeringFit(vehicle, expected, source, findings)


def _is_off(response: Response, steering: Steering) -> bool:
    """Whether the log is wrong, though it is not clear by how much."""
    return any(
        estimate.differs_from(stated, 2 * estimate.margin + slack)
        for estimate, stated, slack in (
            (response.delay, steering.expected_delay, _TIME_TOLERANCE),
            (response.offset, 0.0, 0.0),
        )
    )


def fit_timing(
    vehicle: Vehicle, response: Response, steering: Steering
) -> tuple[Vehicle, dict[str, Finding], float]:
    """The vehicle with its dead time and lag; and the seconds by which its turning trails the log."""
    delay, lag, option = response.delay, response.lag, steering.given.get("delay", "")
    stated = steering.expected_delay
    outcome = weigh(delay, stated, _TIME_TOLERANCE, given=bool(option), negligible=_LEAST_DELAY)
    # A smooth driver shows only their sum. As dead time alone, that errs on the safe side.
    split = outcome == "applied" and lag.margin <= _TIME_TOLERANCE and lag.value <= delay.value
    lag_outcome: Outcome = "applied" if split else "unclear"
    if outcome == "applied":
        own_lag = round(lag.value, 3) if split else 0.0
        dead_time = round(max(delay.value - own_lag, 0.0), 3)
        vehicle = replace(vehicle, steering_delay=dead_time, steering_lag=own_lag)
    whole = Estimate(delay.value + steering.shift, delay.margin)
    findings = {"delay": finding(outcome, _in_ms(whole), "ms", option)}
    if outcome == "applied" and delay.value > 0:
        findings["lag"] = finding(lag_outcome, _in_ms(lag) if split else UNKNOWN, "ms")
    return vehicle, findings, delay.value if outcome == "applied" else stated


def _in_ms(seconds: Estimate) -> Estimate:
    return Estimate(1000 * seconds.value, 1000 * seconds.margin)


def timing_of_commands(
    commands: Floats, speeds: Floats, yaw_rates: Floats, steps: Floats
) -> Response:
    """Against a measured yaw rate. They may be angles, which turn a car in step with its speed."""
    measured = SeenTurning(steps, np.where(steps > 0, yaw_rates * steps, np.nan))

    def fit(carrier: Floats) -> Response:
        return fit_response(
            measured, lambda gain, offset: gain * carrier * (commands - offset), commands.std()
        )

    return max(map(fit, (speeds, np.ones(len(speeds)))), key=lambda each: each.correlation or 0.0)
