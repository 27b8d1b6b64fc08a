import math

import numpy as np
import pytest

from steerline.traces.importers.steering_fit import timing_of_commands
from steerline.traces.picture_motion.response import fit_response
from steerline.traces.picture_motion.turning import SeenTurning

RATE, FINE = 20, 50  # Hz, and steps of the simulation in a frame


def driven(steering, gain, centre, dead_time, lag):
    """Each frame's turn, by a simulation in small steps."""
    asked = gain * (np.repeat(steering, FINE) - centre)
    asked = np.concatenate([np.full(round(dead_time * RATE * FINE), asked[0]), asked])
    kept, rate, rates = math.exp(-1 / (RATE * FINE * lag)) if lag else 0, asked[0], []
    for wanted in asked[: len(steering) * FINE].tolist():
        rates.append(rate := wanted + kept * (rate - wanted))
    return np.reshape(rates, (-1, FINE)).mean(axis=1) / RATE


def seen_with_noise(turns, random, noise):
    steps = np.append(np.full(len(turns) - 1, 1 / RATE), 0)
    noisy = turns + random.normal(0, noise, len(turns))
    noisy[random.random(len(turns)) < 0.05] = np.nan
    return SeenTurning(steps, np.where(steps > 0, noisy, np.nan))


@pytest.mark.parametrize("seed", range(8))
def test_a_lively_driver_shows_the_dead_time_and_the_lag_apart(seed):
    random = np.random.default_rng(seed)
    gain, centre, dead_time, lag = random.uniform((0.4, -0.2, 0, 0.06), (2, 0.2, 0.3, 0.3))
    steering = np.repeat(random.normal(0, 0.3, 150), 8)
    seen = seen_with_noise(driven(steering, gain, centre, dead_time, lag), random, 0.001)
    found = fit_response(seen, lambda gain, offset: gain * (steering - offset), 0.3)
    for estimate, truth, tolerance in (
        (found.gain, gain, 0.05 * gain),
        (found.offset, centre, 0.015),
        (found.delay, dead_time + lag, 0.03),
        (found.lag, lag, 0.03),
    ):
        assert abs(estimate.value - truth) < min(tolerance, 1.5 * estimate.margin)
        assert estimate.margin < tolerance


@pytest.mark.parametrize("seed", range(4))
def test_a_smooth_driver_does_not_and_the_margin_says_so(seed):
    random = np.random.default_rng(seed)
    steering = 0.1 * np.sin(np.arange(1200) / RATE / 2)
    seen = seen_with_noise(driven(steering, 1, 0, 0.1, 0.15), random, 0.0005)
    found = fit_response(seen, lambda gain, offset: gain * (steering - offset), 0.1)
    assert found.lag.margin > 0.03
    assert abs(found.delay.value - 0.25) < found.delay.margin


def test_steering_that_has_nothing_to_do_with_the_picture_gives_no_values():
    random = np.random.default_rng(0)
    one, other = np.repeat(random.normal(0, 0.3, (2, 150)), 8, axis=1)
    seen = seen_with_noise(driven(one, 1, 0, 0, 0), random, 0.001)
    assert (
        fit_response(seen, lambda gain, offset: gain * (other - offset), 0.3).gain.margin == np.inf
    )


def test_commands_beside_a_gyro_give_the_delay_whatever_their_units():
    random = np.random.default_rng(0)
    angles, speeds = np.repeat(random.normal(0, 5, 150), 8), np.linspace(2, 6, 1200)
    rates = driven(angles * speeds, 0.01, 0, 0.12, 0.08) * RATE
    found = timing_of_commands(angles, speeds, rates, np.append(np.full(1199, 1 / RATE), 0))
    assert (found.delay.value, found.lag.value) == pytest.approx((0.2, 0.08), abs=0.01)
