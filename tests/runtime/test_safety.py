import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steerline.runtime import Vehicle, safety
from steerline.runtime.command import FrameInfo
from steerline.runtime.safety import Limits, State, Stream, Streams

LIMITS = Limits(trained_curvature=0.05)
VIEWS = np.random.default_rng(0).integers(0, 256, (20, 48, 160, 3), np.uint8)
BLACK = np.zeros((48, 160, 3), np.uint8)


def feed(stream, index, curvature=0.001, *, view=None, time=None, age=0.0, speed=10.0):
    info = FrameInfo("s", index, index / 30 if time is None else time, age, speed)
    objection = stream.objection(VIEWS[index % 20] if view is None else view, info)
    return stream.miss(objection, info) if objection else stream.steer(curvature, info)


@pytest.fixture
def stream():
    return Stream(Vehicle(2.5, 15), LIMITS)


def test_angles_follow_the_bicycle_model(stream):
    command = feed(stream, 0, 0.02)
    assert (command.status, command.curvature, command.usable) == ("ok", 0.02, True)
    assert command.road_wheel_angle == pytest.approx(math.atan(2.5 / 50))
    assert command.steering_wheel_angle == pytest.approx(15 * math.atan(2.5 / 50))


@pytest.mark.parametrize(
    ("speed", "bound"), [(10, 0.03), (-0.1, 0.2), (1, 0.2), (0, 0.2), (None, 0.05)]
)
def test_curvature_is_limited_for_the_speed(stream, speed, bound):
    command = feed(stream, 0, -1.0, speed=speed)
    assert (command.status, command.curvature) == ("limited", pytest.approx(-bound))


def test_a_jump_is_limited_by_jerk(stream):
    feed(stream, 0, 0.0)
    command = feed(stream, 1, 0.02)
    assert (command.reason, command.curvature) == ("jerk limit", pytest.approx(5 / 30 / 100))


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"view": BLACK}, "blank"),
        ({"curvature": math.nan}, "not finite"),
        ({"speed": math.nan}, "speed"),
        ({"view": np.random.default_rng(0).normal(20, 5, BLACK.shape).astype(np.uint8)}, "blank"),
    ],
)
def test_a_broken_input_is_held_then_a_fault_then_recovers(stream, fault, reason):
    feed(stream, 0)
    commands = [feed(stream, index, **fault) for index in range(1, 6)]
    assert [command.status for command in commands] == ["held"] * 3 + ["fault"] * 2
    assert all(reason in command.reason for command in commands)
    assert commands[0].curvature == 0.001
    assert (commands[-1].curvature, commands[-1].road_wheel_angle, commands[-1].usable) == (
        None,
        None,
        False,
    )
    assert feed(stream, 6).status == "ok"


def test_old_reordered_and_future_frames_are_not_steered_on(stream):
    feed(stream, 5)
    assert "out of order" in feed(stream, 4, age=0.04).reason
    assert feed(stream, 6, age=0.2).status == "fault"
    assert "future" in feed(stream, 7, time=1.7e9, age=-1.7e9).reason
    assert feed(stream, 8).status == "ok"


def test_a_stray_old_frame_is_refused_but_a_restarted_clock_is_followed(stream):
    feed(stream, 3000, 0.02)
    assert feed(stream, 1).status == "fault"
    assert feed(stream, 3001, 0.02).status == "ok"
    assert feed(stream, 2).status == "fault"
    assert feed(stream, 3, -0.02).curvature == pytest.approx(0.02 - 5 / 30 / 100)


def test_a_frozen_camera_shows_within_200_ms_unless_the_car_stands(stream):
    assert "frozen" in [feed(stream, index, view=VIEWS[0]) for index in range(6)][-1].reason
    assert {feed(stream, index, view=VIEWS[0], speed=0).status for index in range(6, 60)} == {"ok"}


def test_streams_are_separate_and_bounded(monkeypatch):
    monkeypatch.setattr(safety, "MAX_STREAMS", 2)
    streams = Streams(Vehicle(), LIMITS)
    first, second = streams.get("a"), streams.get("a", client="other")
    assert first is not second
    assert streams.get("a") is first
    streams.get("b")
    assert streams.get("a") is first
    assert streams.get("a", client="other") is not second
    assert streams.get(None) is not streams.get(None)


@given(
    st.lists(st.tuples(st.floats(), st.none() | st.floats(), st.floats(-2, 2), st.floats(-1, 1)))
)
def test_no_sequence_gives_a_command_outside_the_limits(frames):
    stream, time = Stream(Vehicle(), LIMITS), 0.0
    for index, (curvature, speed, gap, age) in enumerate(frames):
        time += gap
        command = feed(stream, index, curvature, time=time, age=age, speed=speed)
        assert command.usable == (command.curvature is not None)
        if command.usable:
            assert abs(command.curvature) <= (0.05 if speed is None else 0.2)
            if speed is not None and abs(speed) < 1e100:
                assert abs(command.curvature) * speed**2 <= 3.000001


@given(st.lists(st.tuples(st.floats(), st.floats(0, 0.2), st.booleans())), st.floats(1, 40))
def test_no_sequence_turns_the_wheel_faster_than_the_jerk_limit(frames, speed):
    stream, time, last = Stream(Vehicle(), LIMITS), 0.0, None
    for index, (curvature, gap, black) in enumerate(frames):
        time += gap
        view = BLACK if black else None
        command = feed(stream, index, curvature, view=view, time=time, speed=speed)
        if command.usable:
            if last is not None:
                jerk_allows = 5 * (time - last.captured_at) / speed**2
                assert abs(command.curvature - last.curvature) <= jerk_allows + 1e-12
            last = command


def test_an_answer_after_a_hold_does_not_make_up_for_the_lost_time(stream):
    feed(stream, 0, 0.0)
    assert [feed(stream, index, view=BLACK).status for index in (1, 2)] == ["held"] * 2
    assert feed(stream, 3, 0.02).curvature == pytest.approx(5 / 30 / 100)


def test_a_slow_cameras_command_is_held_for_the_whole_time(stream):
    feed(stream, 0, age=0.1)
    assert stream.miss("", FrameInfo("s", 1, 0.21)).status == "held"
    assert stream.miss("", FrameInfo("s", 2, 0.23)).status == "fault"


def test_times_in_milliseconds_are_refused_but_one_leap_costs_one_frame(stream):
    def objection(index, captured_at):
        return stream.objection(VIEWS[index], FrameInfo("s", index, captured_at), index / 30)

    assert not objection(0, 1000)
    assert all("in seconds" in objection(index, 1000 + 33 * index) for index in (1, 2, 3))
    assert not objection(4, 1099.03)


def test_an_absurd_speed_is_a_fault_and_not_a_zero(stream):
    feed(stream, 0)
    assert feed(stream, 1, speed=1e200).status == "fault"


def test_a_reversing_car_gets_no_command_at_once(stream):
    feed(stream, 0)
    command = feed(stream, 1, speed=-1)
    assert (command.status, command.take_over) == ("fault", True)
    assert "reversing" in command.reason


@pytest.mark.parametrize("before", [1, 20])
@pytest.mark.parametrize("gap", ["blank", "silent", "failed", "late"])
def test_the_first_answer_after_any_gap_moves_by_one_frames_jerk(stream, gap, before):
    for index in range(before):
        feed(stream, index, 0.02)
    for index in range(before, before + 30):
        if gap == "failed":
            stream.fail("the speed is stale", FrameInfo("s", index, index / 30))
        elif gap != "silent":
            feed(stream, index, **({"view": BLACK} if gap == "blank" else {"age": 0.2}))
    command = feed(stream, before + 30, -0.02)
    assert (command.status, command.curvature) == ("limited", pytest.approx(0.02 - 5 / 30 / 100))


@given(st.lists(st.sampled_from(["good", "good", "good", "blank", "lost"])), st.randoms())
def test_at_a_steady_rate_no_command_is_over_one_frames_jerk_from_the_last(frames, random):
    stream, last = Stream(Vehicle(), LIMITS), None
    for index, kind in enumerate(["good"] * 9 + [*frames[:4], "lost", "lost", "good"]):
        if kind != "lost":
            view = BLACK if kind == "blank" else None
            command = feed(stream, index, random.uniform(-0.03, 0.03), view=view)
            if command.usable:
                assert last is None or abs(command.curvature - last) <= 5 / 30 / 100 + 1e-12
                last = command.curvature


def test_only_an_answer_ends_a_fault(stream):
    states = [stream.state]
    for index, change in enumerate([{}, {"view": BLACK}, {"speed": -5}, {"view": BLACK}, {}]):
        feed(stream, index, **change)
        states.append(stream.state)
    steering, holding, fault = State.STEERING, State.HOLDING, State.FAULT
    assert states == [fault, steering, holding, fault, fault, steering]


def test_take_over_stays_on_while_an_unfamiliar_command_is_held(stream):
    def info(index):
        return FrameInfo("s", index, index / 30, 0.0, 10.0)

    calm = [stream.steer(0.0, info(0), 0.5), stream.miss("no frame came", info(1))]
    lost = [stream.steer(0.0, info(index), 2.0) for index in range(2, 20)][-1]
    held = stream.miss("no frame came", info(20))
    assert [each.take_over for each in (*calm, lost, held)] == [False, False, True, True]
    assert held.reason == "the scene is unlike the training data; no frame came"


@pytest.mark.parametrize(("steady", "between"), [(60, "blank"), (0, "blank"), (60, "silent")])
def test_gaps_that_keep_coming_are_not_learnt_as_the_cameras_period(stream, steady, between):
    curvatures = []
    for index in range(steady + 400):
        if index < steady or index % 21 == 0:
            curvatures.append(feed(stream, index, 0.02 * (-1) ** (index // 21)).curvature)
        elif between == "blank":
            feed(stream, index, view=BLACK)
    assert np.abs(np.diff(curvatures)).max() == pytest.approx(5 / 30 / 100)
