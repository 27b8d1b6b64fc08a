import math
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steerline.runtime import Vehicle, units
from steerline.runtime.camera import wide_camera
from steerline.traces.params import read_params, write_params

CAR = Vehicle(wheelbase=2.5, steering_ratio=15, full_lock=math.radians(25))
ANGLE = math.atan(2.5 / 100)  # on a circle of 100 m, to the left, at 8 m/s
EXPECTED = {
    "curvature": 0.01,
    "yaw-rate": 0.08,
    "yaw-rate-deg": math.degrees(0.08),
    "road-wheel-rad": ANGLE,
    "road-wheel-deg": math.degrees(ANGLE),
    "steering-wheel-rad": 15 * ANGLE,
    "steering-wheel-deg": 15 * math.degrees(ANGLE),
    "normalised": math.degrees(ANGLE) / 25,
}


@pytest.mark.parametrize(("positive", "sign"), [("left", 1), ("right", -1)])
@pytest.mark.parametrize("name", get_args(units.SteeringUnits))
def test_steering_comes_back_in_the_logs_units_and_sign(name, positive, sign, tmp_path):
    vehicle = units.steered_in(CAR, name, positive, centre=0.2)
    write_params(tmp_path / "params.xml", wide_camera(), vehicle)
    saved = read_params(tmp_path / "params.xml")[1]
    assert units.to_steering(saved, 0.01, 8.0) == pytest.approx(0.2 + sign * EXPECTED[name])


@given(st.sampled_from(list(EXPECTED)), st.floats(-0.2, 0.2), st.floats(0.5, 50), st.floats(0.1, 9))
def test_a_command_imported_again_is_the_same_turn(name, curvature, speed, full_scale):
    vehicle = units.steered_in(CAR, name, "right", full_scale=full_scale, centre=0.1)
    logged = np.array([units.to_steering(vehicle, curvature, speed)])
    turning = units.to_yaw_rates(vehicle, logged, np.array([speed]))
    assert turning[0] == pytest.approx(curvature * speed, abs=1e-9)


def test_a_yaw_rate_needs_a_speed_and_no_units_mean_the_steering_wheel():
    assert units.to_steering(units.steered_in(CAR, "yaw-rate", "left"), 0.01, None) is None
    assert units.to_steering(CAR, 0.01, None) == pytest.approx(15 * ANGLE)
