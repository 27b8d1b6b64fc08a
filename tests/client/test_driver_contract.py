"""The same behaviour from a Driver in this process and from one behind the service."""

import functools

import numpy as np
import pytest
from painted import FakeClock, road_frame, squares

from steerline.client import connect
from steerline.runtime import FrameError, Pilot


@pytest.fixture(params=["pilot", "local", "rest", "grpc"])
def open_driver(request, bundle, doors, pinned):
    if request.param == "pilot":
        return functools.partial(Pilot.load, bundle.folder, **pinned)
    return functools.partial(connect, doors.url, deadline=30, transport=request.param)


def alone(driver, *frames):
    return driver.steer_batch(frames, streams=[str(n) for n in range(len(frames))], now=0.0)


def test_it_steers_back_towards_the_lane(open_driver):
    with open_driver(channels="rgb") as driver:
        left, right = alone(driver, road_frame(offset=0.8), road_frame(offset=-0.8))
    assert left.curvature < right.curvature - 0.015
    assert (left.frame_id, right.frame_id, left.status) == (0, 1, "ok")


def test_the_path_and_the_followers_command_arrive_whole(open_driver, pilot):
    def drive(driver):
        frames = (road_frame(30 + step / 2, offset=0.5) for step in range(8))
        return [
            driver.steer_batch([frame], streams=["a"], speed=[15], now=step / 30, delay=0.2)[0]
            for step, frame in enumerate(frames)
        ]

    with open_driver(channels="rgb") as driver:
        commands = drive(driver)
    assert commands == drive(pilot)
    assert commands[-1].path[0] == pytest.approx([5, -0.4], abs=0.3)
    assert 10 < commands[-1].safe_speed <= 100


def test_channels_must_be_stated(open_driver):
    with pytest.raises(TypeError, match="channels"):
        open_driver()
    with pytest.raises(FrameError, match="channels"):
        open_driver(channels="RGBA")


def test_age_is_taken_on_the_callers_clock(open_driver):
    clock = FakeClock()
    with open_driver(channels="rgb", clock=clock) as driver:
        stale = driver.steer(road_frame(), captured_at=clock.time - 0.5)
    assert (stale.status, stale.curvature, stale.usable) == ("fault", None, False)
    assert stale.take_over
    assert stale.captured_at == 99.5
    assert "old" in stale.reason


def test_streams_keep_their_own_state_on_a_simulators_clock(open_driver):
    frame, black = road_frame(), np.zeros((48, 160, 3), np.uint8)
    with open_driver(channels="rgb") as driver, open_driver(channels="rgb") as other:
        (first,) = driver.steer_batch([frame], streams=["a"], now=5.0)
        held, fault = driver.steer_batch([black, black], streams=["a", "b"], now=5.1)
        (stranger,) = other.steer_batch([black], streams=["a"], now=5.1)
        (expired,) = driver.steer_batch([black], streams=["a"], now=5.2)
    assert (held.status, held.curvature) == ("held", pytest.approx(first.curvature))
    assert fault.status == stranger.status == expired.status == "fault"


def test_batches_of_any_size_give_the_same_answers(open_driver):
    with open_driver(channels="rgb") as driver:
        assert alone(driver) == []
        commands = alone(driver, *[road_frame()] * 300)
    assert len(commands) == 300
    assert len({command.curvature for command in commands}) == 1


def test_misuse_raises(open_driver):
    with open_driver(channels="rgb") as driver:
        with pytest.raises(FrameError, match="640×480"):
            driver.steer(np.zeros((480, 640, 3), np.uint8))
        with pytest.raises(FrameError, match="one entry for each"):
            driver.steer_batch([road_frame()], streams=["a", "b"])
        with pytest.raises(FrameError, match="finite"):
            driver.steer(road_frame(), captured_at=float("nan"))


def test_frames_with_and_without_a_speed_share_a_batch(open_driver):
    with open_driver(channels="rgb") as driver:
        frames, speeds = [road_frame(offset=-1.0)] * 3, [40.0, None, float("nan")]
        fast, unknown, broken = driver.steer_batch(frames, streams=list("abc"), speed=speeds, now=0)
    assert abs(fast.curvature) == pytest.approx(3 / 40**2)
    assert abs(unknown.curvature) > 0.01
    assert (broken.status, broken.curvature) == ("fault", None)


FAULTS = {
    "repeated": lambda driver, n: driver.steer(road_frame(34), captured_at=100 + 4 / 30),
    "reordered": lambda driver, n: driver.steer(road_frame(n), captured_at=100 + 3 / 30),
    "dropped": lambda driver, n: driver.miss(),
    "black": lambda driver, n: driver.steer(np.zeros((200, 320, 3), np.uint8)),
    "frozen": lambda driver, n: driver.steer(road_frame(34)),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_shows_and_steering_resumes(open_driver, name):
    clock, statuses = FakeClock(), []
    with open_driver(channels="rgb", clock=clock) as driver:
        for n in range(18):
            clock.time = 100 + n / 30
            command = FAULTS[name](driver, n) if 5 <= n < 16 else driver.steer(road_frame(30 + n))
            statuses.append(command.status)
    shown_at = 9 if name == "frozen" else 5  # 167 ms after the picture last changed, or at once
    assert statuses == ["ok"] * shown_at + ["held"] * 3 + ["fault"] * (13 - shown_at) + ["ok"] * 2


def test_take_over_comes_with_a_strange_scene_and_with_reversing(open_driver):
    clock, commands = FakeClock(), []
    with open_driver(channels="rgb", clock=clock) as driver:
        for n in range(20):
            clock.sleep(1 / 30)
            frame = road_frame(30 + n)
            commands.append(driver.steer(frame if n < 2 else squares(n), speed=-3 if n == 1 else 5))
    assert [(each.status, each.take_over) for each in (*commands[:2], commands[-1])] == [
        ("ok", False),
        ("fault", True),
        ("unfamiliar", True),
    ]
