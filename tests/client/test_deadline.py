import pytest
from painted import FakeClock, road_frame, until

from steerline.client import connect, remote
from steerline.client.deadline import DefaultDeadline
from steerline.runtime import preprocess
from steerline.runtime.command import FrameInfo


def after(*answers, alive=False):
    deadline = DefaultDeadline(lambda: alive, FakeClock())
    for seconds in answers:
        deadline.unanswered(1) if seconds is None else deadline.answered(1, seconds)
    return deadline


@pytest.mark.parametrize(
    ("answers", "period", "expected"),
    [
        ([], None, 0.1),
        ([0.001], None, 0.025),
        ([0.09, 0.001, 0.02], 1 / 30, 0.03),
        ([0.03], 1 / 30, 1 / 30),
        ([0.05] * 3, 1 / 30, 0.1),
        ([0.001], 1 / 60, 0.0125),
        ([0.012], 0.013, 0.025),
        ([0.04], 0.041, 0.1),
        ([0.001], 0.001, 0.025),
        ([0.05], 1 / 10, 0.075),
        ([0.001], 5, 0.1),
        ([0.001, *[None] * 50], 1 / 30, 0.025),
        ([None], None, 0.025),
    ],
)
def test_it_is_within_one_frame_where_answers_usually_are(answers, period, expected):
    assert after(*answers).seconds(1, period) == pytest.approx(expected)


def test_a_large_batch_is_not_held_to_a_single_frames_pace():
    assert after(0.001).seconds(200, 1 / 30) == 0.1


def test_a_service_that_has_become_slow_is_waited_for_again():
    deadline = after(*[0.001] * 9, None, None, alive=True)
    until(lambda: deadline.seconds(1, 1 / 30) == 0.1)
    deadline.answered(1, 0.05)
    assert deadline.seconds(1, 1 / 30) == 0.1


def test_by_default_steer_waits_under_a_frame_for_a_service_that_has_stopped(doors, monkeypatch):
    clock, waits = FakeClock(), []

    def exchange(request, expires):
        if request.frames[0].frame_id >= 3:
            waits.append(expires - clock())
            raise TimeoutError
        return real(request, real_time() + 60)

    with connect(doors.url, channels="rgb", clock=clock) as driver:
        real, real_time = driver._exchange, remote.time.monotonic
        monkeypatch.setattr(remote, "time", type("time", (), {"monotonic": clock}))
        monkeypatch.setattr(driver, "_exchange", exchange)
        monkeypatch.setattr(driver._default_deadline, "_is_alive", lambda: False)
        statuses = []
        for number in range(8):
            clock.sleep(1 / 30)
            view = road_frame(30 + number)
            statuses += driver.answer(*view_and_info(driver, view, number), realtime=True)
    assert [command.status for command in statuses] == ["ok"] * 3 + ["held"] * 3 + ["fault"] * 2
    assert waits == pytest.approx([0.025] * 5)


def view_and_info(driver, frame, number):
    view = preprocess(frame, driver.deployment.manifest.camera, "rgb")
    return view[None], [FrameInfo("", number, driver.clock())]
