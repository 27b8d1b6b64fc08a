import math

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steerline.runtime import Vehicle
from steerline.runtime.command import FrameInfo
from steerline.runtime.follower import Following
from steerline.runtime.limits import Limits
from steerline.runtime.poses import Pose, arc, curvature_to, point_on_arc
from steerline.runtime.road_ahead import RoadAhead
from steerline.runtime.safety import KEPT_FROM_PATH, Stream
from steerline.runtime.wheel_model import Turning
from steerline.sim_bridge import Disturbances
from steerline.sim_bridge.disturbances import Wheels

LENGTHS = (5.0, 8.0, 12.0, 17.0, 24.0, 33.0)
SLOW_CAR = Vehicle(steering_delay=0.3, steering_lag=0.3)
RATE = 30


def stream_of(vehicle=SLOW_CAR, lengths=LENGTHS, **limits):
    return Stream(vehicle, Limits(**limits), Following.of(vehicle, lengths))


def circle(curvature):
    return [list(point_on_arc(curvature, length)) for length in LENGTHS]


def steady(stream, curvature, speed, frames=300, path=True):
    """The same bend in every frame."""
    points = circle(curvature) if path else None
    return [
        stream.steer(curvature, FrameInfo("", frame, frame / RATE, 0.0, speed), path=points)
        for frame in range(frames)
    ]


def drive_straight(stream, true, speed, *, age=0.0, path=True, noise=0.0):
    """An exact car, which starts half a metre left of a straight road. Gives its offsets and commands."""
    late = Disturbances(delay=true.steering_delay + age, steering_lag=true.steering_lag)
    wheels, random = Wheels(np.zeros(1), late, RATE), np.random.default_rng(0)
    car, offsets, commands = Pose(np.zeros(1), np.full(1, 0.5), np.zeros(1)), [], []
    for frame in range(12 * RATE):
        wrong = np.full(len(LENGTHS), random.normal(0, noise))
        road = Pose(car.x + np.array(LENGTHS), wrong, 0 * wrong).seen_from(car)
        points = np.stack([road.x, road.y], axis=1).tolist()
        info = FrameInfo("", frame, frame / RATE, age, speed)
        command = stream.steer(curvature_to(*points[1]), info, path=points if path else None)
        car = car.then(arc(wheels.steer(np.arange(1), np.array([command.curvature])), speed / RATE))
        offsets.append(float(car.y[0]))
        commands.append(command.curvature)
    return np.array(offsets), np.array(commands)


@pytest.mark.parametrize("path", [True, False])
def test_a_slow_wheel_settles_with_the_follower_and_swings_without(path):
    followed, _ = drive_straight(
        stream_of(lengths=LENGTHS if path else [8]), SLOW_CAR, 13, path=path
    )
    alone, _ = drive_straight(Stream(SLOW_CAR, Limits()), SLOW_CAR, 13)
    assert np.abs(followed[-60:]).max() < 0.01
    assert np.abs(alone[-60:]).max() > 1


@pytest.mark.parametrize("speed", [1, 13, 30])
@pytest.mark.parametrize("truth", [0.6, 1.4])
def test_it_settles_when_the_delay_is_not_as_declared(speed, truth):
    true = Vehicle(steering_delay=0.2 * truth, steering_lag=0.2 * truth)
    stream = stream_of(Vehicle(steering_delay=0.2, steering_lag=0.2))
    offsets, _ = drive_straight(stream, true, speed)
    assert np.abs(offsets).max() <= 0.501
    assert abs(offsets[-1]) < (0.01 if speed > 1 else 0.15)


def test_a_frames_age_counts_as_dead_time_does():
    aged, _ = drive_straight(stream_of(Vehicle()), Vehicle(), 13, age=0.1)
    late = Vehicle(steering_delay=0.1)
    delayed, _ = drive_straight(stream_of(late), late, 13)
    np.testing.assert_allclose(aged, delayed, atol=1e-6)


def test_blending_steadies_the_wheel():
    _, followed = drive_straight(stream_of(Vehicle()), Vehicle(), 5, noise=0.03)
    _, alone = drive_straight(Stream(Vehicle(), Limits()), Vehicle(), 5, noise=0.03)
    assert np.diff(followed[150:]).std() < np.diff(alone[150:]).std() / 4


@given(st.floats(-1, 1), st.floats(0, 40), st.floats(0, 1), st.floats(0, 1), st.booleans())
def test_a_steady_bend_is_steered_at_its_own_curvature(share, speed, delay, lag, path):
    curvature = share * min(0.19, 2.9 / max(speed * speed, 1))
    stream = stream_of(Vehicle(steering_delay=delay, steering_lag=lag), LENGTHS if path else [8])
    for command in steady(stream, curvature, speed, 40, path):
        assert command.curvature == pytest.approx(curvature, abs=1e-9)


@pytest.mark.parametrize("delay", [0.0, 0.3, 0.6, 1.0])
def test_commands_settle_even_if_the_car_does_not_obey_them(delay):
    stream = stream_of(Vehicle(steering_delay=delay))
    stream.steer(0.0, FrameInfo("", 0, -1 / RATE, 0.0, 10.0), path=circle(0.0))
    assert steady(stream, 0.01, 10.0, 1800)[-1].curvature == pytest.approx(0.01, rel=0.02)


@pytest.mark.parametrize("info", [FrameInfo(None, 0, 0.0, 0.0, 10.0), FrameInfo("", 0, 0.0)])
def test_with_no_stream_or_no_speed_the_networks_curvature_is_the_command(info):
    command = stream_of().steer(0.007, info, path=circle(-0.01))
    assert (command.curvature, command.path) == (0.007, circle(-0.01))


def test_a_path_is_forgotten_after_a_long_gap():
    stream = stream_of(max_lateral_jerk=1e6)
    steady(stream, 0.02, 10.0, 60)
    later = stream.steer(-0.02, FrameInfo("", 60, 3.0, 0.0, 10.0), path=circle(-0.02))
    assert later.curvature == pytest.approx(-0.02)


@pytest.mark.parametrize("restart", [0, -150])
def test_a_clock_that_restarts_does_not_bring_back_the_first_bend(restart):
    stream = stream_of(max_lateral_jerk=20)
    steady(stream, 0.02, 10.0, 60)
    for frame in (*range(60, 400), *range(restart, 60)):
        info = FrameInfo("", frame, frame / RATE, 0.0, 10.0)
        command = stream.steer(-0.02, info, path=circle(-0.02))
        assert 60 <= frame < 390 or command.curvature == pytest.approx(-0.02, abs=1e-3)


def test_one_absurd_path_is_soon_forgotten():
    stream = stream_of()
    stream.steer(0.0, FrameInfo("", 0, -2 / RATE, 0.0, 10.0), path=circle(0.0))
    stream.steer(1e20, FrameInfo("", 0, -1 / RATE, 0.0, 10.0), path=circle(1e20))
    assert abs(steady(stream, 0.0, 10.0, 120)[-1].curvature) < 0.002


def test_a_path_that_is_not_finite_is_held_and_leaves_no_trace():
    stream = stream_of()
    steady(stream, 0.01, 10.0, 30)
    broken = [[math.nan, 1.0], *circle(0.01)[1:]]
    held = stream.steer(0.01, FrameInfo("", 30, 1.0, 0.0, 10.0), path=broken)
    assert (held.status, held.path, held.safe_speed) == ("held", None, pytest.approx(200**0.5))
    after = stream.steer(0.01, FrameInfo("", 31, 31 / RATE, 0.0, 10.0), path=circle(0.01))
    assert after.curvature == pytest.approx(0.01)


_POINTS = st.lists(st.lists(st.floats(width=32), min_size=2, max_size=2), min_size=6, max_size=6)
_SOUND = st.floats(-0.5, 0.5).map(circle)
_FRAMES = st.tuples(
    st.floats(width=32),
    st.none() | _SOUND | _POINTS,
    st.none() | st.floats(-0.1, 100),
    st.floats(-1, 1) | st.floats(0, 0.1),
    st.floats(-0.2, 0.2),
    st.none() | st.floats(0, 5),
)


@given(st.lists(_FRAMES), st.floats(0, 5), st.floats(0, 5))
def test_no_path_speed_or_timing_takes_a_command_outside_the_limits(frames, delay, lag):
    stream, time = stream_of(Vehicle(steering_delay=delay, steering_lag=lag)), 0.0
    for index, (curvature, path, speed, gap, age, told) in enumerate(frames):
        time += gap
        command = stream.steer(curvature, FrameInfo("", index, time, age, speed, told), path=path)
        assert command.usable == (command.curvature is not None)
        if command.usable:
            assert abs(command.curvature) <= 0.2
            assert abs(command.curvature) * (speed or 0) ** 2 <= 3.000001
            assert 0 <= command.safe_speed <= 100.000001


@given(st.lists(st.tuples(_SOUND | _POINTS, st.floats(0.001, 0.7))), st.floats(1, 40))
def test_no_path_turns_the_wheel_faster_than_the_jerk_limit(frames, speed):
    stream, time, last = stream_of(), 0.0, None
    for index, (path, gap) in enumerate(frames):
        time += gap
        command = stream.steer(0.0, FrameInfo("", index, time, 0.0, speed), path=path)
        if command.usable:
            if last is not None:
                allowed = 5 * (time - last.captured_at) / speed**2
                assert abs(command.curvature - last.curvature) <= allowed + 1e-12
            last = command


def test_the_safe_speed_leaves_room_to_brake_for_a_bend():
    straight_until = 17.0
    offsets = [0.01 * max(length - straight_until, 0) ** 2 for length in LENGTHS]  # 0.02 1/m
    speed = RoadAhead(LENGTHS, offsets).safe_speed(
        Limits(max_lateral_jerk=1e3), braking=2.0, reaction=5.0
    )
    assert speed == pytest.approx(math.sqrt(3 / 1.5 / 0.02 + 2 * 2.0 * (straight_until - 5)))
    assert steady(stream_of(), 0.0, 10.0, 1)[0].safe_speed == pytest.approx(100)
    assert steady(Stream(Vehicle(), Limits()), 0.02, 10.0, 1)[0].safe_speed == pytest.approx(10)


def test_the_safe_speed_allows_for_a_bend_just_out_of_sight():
    stream = Stream(Vehicle(), Limits(), Following.of(Vehicle(), LENGTHS, sharpest_bend=0.02))
    assert steady(stream, 0.0, 10.0, 1)[0].safe_speed == pytest.approx(
        math.sqrt(10**2 + 2 * 2.0 * 24)
    )


def test_the_safe_speed_allows_for_how_quickly_a_bend_tightens():
    clothoid = [1e-4 * length**3 / 6 for length in LENGTHS]
    limits = Limits(max_lateral_acceleration=1e3)
    speed = RoadAhead(LENGTHS, clothoid).safe_speed(limits, braking=0.0, reaction=0.0)
    assert speed**3 * 1e-4 == pytest.approx(5 / 1.5)


def test_a_bend_too_fast_for_the_limit_asks_for_a_take_over_and_names_it():
    commands = steady(stream_of(), 0.02, 16.0, 30)
    assert not commands[0].take_over
    assert (commands[-1].status, commands[-1].take_over) == ("limited", True)
    assert commands[-1].reason == "lateral acceleration limit is keeping the car from its path"
    assert commands[-1].safe_speed < 12
    assert not any(each.take_over for each in steady(stream_of(), 0.02, 12.0, 30))
    assert not any(each.take_over for each in steady(Stream(Vehicle(), Limits()), 0.02, 16.0, 30))


def test_the_warning_outlasts_a_hold_at_the_service_and_at_its_client():
    service, client, info = stream_of(), stream_of(), FrameInfo("", 30, 1.0, 0.0, 16.0)
    client.relay(steady(service, 0.02, 16.0, 30)[-1], FrameInfo("", 29, 29 / RATE, 0.0, 16.0))
    held = service.miss("the frame is blank", info)
    assert (held.status, held.take_over) == ("held", True)
    assert held.reason == f"the frame is blank; lateral acceleration limit {KEPT_FROM_PATH}"
    assert client.relay(held, info) == held


def test_a_client_that_limits_a_command_further_keeps_its_path_and_its_warning():
    served, client = steady(stream_of(), 0.02, 16.0, 30)[-1], stream_of()
    client.relay(msgspec.structs.replace(served, curvature=0.0), FrameInfo("", 0, 0.0, 0.0, 16.0))
    got = client.relay(served, FrameInfo("", 1, 1 / RATE, 0.0, 16.0))
    assert got.curvature == pytest.approx(5 / RATE / 16**2)
    assert (got.path, got.safe_speed, got.take_over) == (served.path, served.safe_speed, True)
    assert got.reason.endswith(KEPT_FROM_PATH)


def test_the_wheels_model_agrees_with_small_steps():
    wheel, turn, drift, step = 0.01, 0.0, 0.0, 1e-5
    for _ in range(50_000):
        wheel += (0.03 - wheel) * step / 0.2
        turn += wheel * step
        drift += turn * step
    exact = Turning(0.0, 0.01, 0.0, 0.0).after(0.5, 0.03, 0.2)
    assert exact == pytest.approx((0.5, wheel, turn, drift), rel=1e-3)
