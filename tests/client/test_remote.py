import json
import os
import signal
import socket

import pytest
from inside import changed, in_process
from painted import FakeClock, road_frame

from steerline.client import connect, wire
from steerline.client.transports import local
from steerline.runtime import FrameError, ServiceError
from steerline.runtime.manifest import BUNDLE_FORMAT
from steerline.runtime.options import EngineOptions
from steerline.runtime.units import steered_in
from steerline.server import ServiceSettings, launched, served


@pytest.fixture
def ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return {"port": a.getsockname()[1], "grpc_port": b.getsockname()[1]}


def first_answer(driver, clock):
    """A loaded machine may make a frame late, which is not what these tests are about."""
    for attempt in range(50):
        clock.sleep(1)
        command = driver.steer(road_frame(30 + attempt))
        if command.usable:
            break
    return command


@pytest.mark.parametrize("transport", ["local", "rest", "grpc"])
def test_a_stopped_or_killed_service_shows_at_once_and_steering_resumes(
    bundle, pinned, ports, transport
):
    clock = FakeClock()
    settings = ServiceSettings(bundle=str(bundle.folder), **ports, options=EngineOptions(**pinned))

    def expect_held_then_fault(good):
        driver.deadline = 0.05
        clock.sleep(0.03)
        held = driver.steer(road_frame(offset=1.0))
        assert (held.status, held.curvature) == ("held", good.curvature)
        clock.sleep(0.2)
        fault = driver.steer(road_frame(offset=1.0))
        assert (fault.status, fault.curvature) == ("fault", None)
        assert "No answer" in fault.reason
        driver.deadline = 30

    with launched(settings) as service:
        driver = connect(service.url, channels="rgb", clock=clock, deadline=30, transport=transport)
        good = first_answer(driver, clock)
        service.process.send_signal(signal.SIGSTOP)
        os.waitpid(service.process.pid, os.WUNTRACED)
        expect_held_then_fault(good)
        service.process.send_signal(signal.SIGCONT)
        resumed = first_answer(driver, clock)
        # Not a late answer to those frames, which were taken from a metre further left.
        assert resumed.curvature == pytest.approx(good.curvature, abs=0.004)
        service.process.kill()
        service.process.wait()
        expect_held_then_fault(resumed)
    with pytest.raises(ServiceError):  # a score must never be made of such stand-ins
        driver.steer_batch([road_frame()], streams=["a"], now=0.0)
    with served(settings), driver:
        assert first_answer(driver, clock).status == "ok"
        assert driver.transport == transport


def test_it_takes_the_fastest_transport_that_is_there(doors, monkeypatch, tmp_path):
    with connect(doors.url, channels="rgb") as driver:
        assert driver.transport == "local"
        driver.close()
        monkeypatch.setattr(local, "socket_folder", lambda: tmp_path)  # as if it had gone
        assert driver.steer_batch([road_frame()], streams=["a"], now=0)[0].status == "ok"
        assert driver.transport == "rest"
    with connect(doors.url, channels="rgb") as driver:
        assert driver.transport == "rest"
    with connect(f"grpc://{doors.grpc}", channels="rgb") as driver:
        assert driver.transport == "grpc"
    with pytest.raises(ServiceError, match="this machine"):
        connect(doors.url, channels="rgb", transport="local")


def test_the_jerk_limit_holds_when_the_service_has_forgotten_the_stream(doors):
    clock = FakeClock()
    with connect(doors.url, channels="rgb", clock=clock, deadline=30) as driver:
        before = driver.steer(road_frame(180), speed=10)  # a right bend, and then a left one
        driver._name = "as after a restart"
        clock.sleep(0.04)
        after = driver.steer(road_frame(25), speed=10)
    assert after.status == "limited"
    assert after.curvature - before.curvature == pytest.approx(5 * 0.04 / 100)


def test_an_answer_for_another_frame_is_not_used(doors, monkeypatch):
    with connect(doors.url, channels="rgb", clock=FakeClock(), deadline=30) as driver:
        replies, real = [], driver._exchange
        monkeypatch.setattr(driver, "_exchange", lambda *a: replies.append(real(*a)) or replies[0])
        driver.steer(road_frame())
        driver.clock.sleep(1)
        assert "not meant for this frame" in driver.steer(road_frame(31)).reason


def test_a_view_cropped_for_another_model_is_not_steered_on(bundle, untrained, pinned, ports):
    with served(
        ServiceSettings(bundle=str(bundle.folder), **ports, options=EngineOptions(**pinned))
    ) as url:
        driver = connect(url, channels="rgb", deadline=30)
    other = ServiceSettings(
        bundle=str(untrained.folder), **ports, options=EngineOptions(**pinned, allow_untrained=True)
    )
    with served(other), driver:
        assert "another model" in driver.steer(road_frame()).reason
        assert driver.deployment.manifest.camera.width == 320


@pytest.mark.parametrize(
    ("change", "adopted"),
    [
        ({"vehicle": {"wheelbase": 0.26, "steering_gain": -2.5}}, False),
        ({"trained": False}, False),
        ({"limits": {"max_curvature": 0.1}}, True),
    ],
)
def test_a_restart_brings_no_bundle_that_a_swap_would_refuse(
    bundle_copy, pinned, ports, change, adopted
):
    clock, path = FakeClock(), bundle_copy / "manifest.json"
    settings = ServiceSettings(
        bundle=str(bundle_copy), **ports, options=EngineOptions(**pinned, allow_untrained=True)
    )
    with served(settings) as url:
        driver = connect(url, channels="rgb", deadline=30, clock=clock)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with served(settings), driver:
        command = first_answer(driver, clock)
    assert (command.usable, "connect again" in command.reason) == (adopted, not adopted)


def test_connecting_to_nothing_names_the_cure(ports):
    with pytest.raises(ServiceError, match="steerline serve"):
        connect(f"http://127.0.0.1:{ports['port']}", channels="rgb")


@pytest.mark.parametrize("url", ["127.0.0.1:8000", "ftp://127.0.0.1", "http://127.0.0.1:port", ""])
def test_a_malformed_address_is_refused(url):
    with pytest.raises(ServiceError, match="Write it as"):
        connect(url, channels="rgb")


def test_an_answer_that_arrives_too_late_is_not_ok(doors):
    times = iter([10.0, 10.0, 10.1])  # handed over, sent, answered
    with connect(doors.url, channels="rgb", deadline=30, clock=lambda: next(times)) as driver:
        command = driver.steer(road_frame(), captured_at=9.93)
    assert command.status == "fault"
    assert "ms old" in command.reason


def test_a_client_that_would_take_a_yaw_rate_for_an_angle_is_refused(pilot):
    vehicle = steered_in(pilot.deployment.manifest.vehicle, "yaw-rate", "left")
    core = in_process(changed(pilot, vehicle=vehicle)).core
    with pytest.raises(FrameError, match="Upgrade Steerline on the client"):
        core.admit_batch(wire.BatchRequest("", "", True, [], b""), "local")
    assert core.admit_batch(wire.BatchRequest("", "", True, [], b"", BUNDLE_FORMAT), "local")
