import socket

import pytest
from painted import FakeClock, road_frame

from steerline.client import connect
from steerline.runtime import ServiceError
from steerline.server import ServiceSettings, served


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def first_answer(driver, clock):
    """A loaded machine may make a frame late, which is not what these tests are about."""
    for attempt in range(50):
        clock.sleep(1)
        command = driver.steer(road_frame(30 + attempt))
        if command.usable:
            break
    return command


def test_a_lost_service_is_held_then_a_fault_and_steering_resumes(bundle, pinned, free_port):
    clock = FakeClock()
    settings = ServiceSettings(bundle=str(bundle.folder), port=free_port, **pinned)
    with served(settings) as url:
        driver = connect(url, channels="rgb", clock=clock, deadline=30)
        good = first_answer(driver, clock)
    clock.sleep(0.03)
    held = driver.steer(road_frame())
    assert (held.status, held.curvature) == ("held", good.curvature)
    clock.sleep(0.2)
    fault = driver.steer(road_frame())
    assert (fault.status, fault.curvature) == ("fault", None)
    assert "No answer" in fault.reason
    with pytest.raises(ServiceError):  # a score must never be made of such stand-ins
        driver.steer_batch([road_frame()], streams=["a"], now=0.0)
    with served(settings), driver:
        assert first_answer(driver, clock).status == "ok"


def test_a_view_cropped_for_another_model_is_not_steered_on(bundle, untrained, pinned, free_port):
    with served(ServiceSettings(bundle=str(bundle.folder), port=free_port, **pinned)) as url:
        driver = connect(url, channels="rgb", deadline=30)
    other = ServiceSettings(
        bundle=str(untrained.folder), port=free_port, allow_untrained=True, **pinned
    )
    with served(other), driver:
        assert "another model" in driver.steer(road_frame()).reason
        assert driver.deployment.manifest.camera.width == 960


def test_a_silent_service_gives_a_fault_and_not_a_hang(bundle, pinned, free_port):
    with served(ServiceSettings(bundle=str(bundle.folder), port=free_port, **pinned)) as url:
        driver = connect(url, channels="rgb", deadline=0.05)
    with socket.create_server(("127.0.0.1", free_port)), driver:
        assert "timed out" in driver.steer(road_frame()).reason


def test_connecting_to_nothing_names_the_cure(free_port):
    with pytest.raises(ServiceError, match="steerline serve"):
        connect(f"http://127.0.0.1:{free_port}", channels="rgb")


@pytest.mark.parametrize("url", ["127.0.0.1:8000", "ftp://127.0.0.1", "http://127.0.0.1:port", ""])
def test_a_malformed_address_is_refused(url):
    with pytest.raises(ServiceError, match="Write it as"):
        connect(url, channels="rgb")


def test_an_answer_that_arrives_too_late_is_not_ok(service):
    times = iter([10.0, 10.0, 10.1])  # handed over, sent, answered
    with connect(service, channels="rgb", deadline=30, clock=lambda: next(times)) as driver:
        command = driver.steer(road_frame(), captured_at=9.93)
    assert command.status == "fault"
    assert "ms old" in command.reason
