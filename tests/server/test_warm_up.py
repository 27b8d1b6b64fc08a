"""Rehearsals before a camera's frames, on a fake clock."""

import random

import pytest
from inside import model_of
from painted import FakeClock, road_frame

from steerline.runtime import preprocess
from steerline.runtime.command import FrameInfo
from steerline.server.scheduling.core import Core
from steerline.server.scheduling.rhythm import Rhythm
from steerline.server.scheduling.warm_up import WarmUp

PERIOD = 1 / 30


def camera_times(count, seed=0, period=PERIOD, jitter=0.002):
    draw = random.Random(seed)
    return [
        5 + beat * period + draw.uniform(-jitter, jitter)
        for beat in range(count)
        if beat % 37 != 20
    ]


def serve(times, cost, source=lambda index: "camera"):
    """How long each frame waited for a rehearsal, the rehearsals before it, and the share of time busy."""
    clock, rehearsed, waited, counts, slept = FakeClock(), [], [], [], 0.0
    clock.sleep(times[0] - clock())

    def rehearse():
        rehearsed.append(clock())
        clock.sleep(cost)

    warm_up = WarmUp(clock, rehearse)
    for index, arrival in enumerate(times):
        rehearsed.clear()
        for wait in warm_up.waits():
            if clock() >= arrival:
                break
            slept += min(wait, arrival - clock())
            clock.sleep(min(wait or 0.00001, arrival - clock()))
            if clock() >= arrival:
                break
        slept += max(0, arrival - clock())
        clock.sleep(max(0, arrival - clock()))
        waited.append(clock() - arrival)
        counts.append(len(rehearsed))
        warm_up.arrived(source(index), clock())
        clock.sleep(cost)
        warm_up.passes.append(cost)
    return waited, counts, 1 - slept / (times[-1] - times[0])


@pytest.mark.parametrize("seed", range(3))
def test_a_jittering_camera_is_rehearsed_for_and_hardly_ever_kept_waiting(seed):
    waited, counts, busy = serve(camera_times(300, seed), cost=0.0004)
    assert min(counts[10:]) >= 3  # the frame after a dropped one too
    assert sorted(waited)[-3] < 1e-9
    assert busy < 0.2


def test_a_camera_whose_frames_are_now_and_then_early_is_not_kept_waiting():
    times = [
        time - 0.005 * (index % 20 == 7)
        for index, time in enumerate(camera_times(300, jitter=0.0005))
    ]
    assert max(serve(times, cost=0.0039)[0][70:]) < 0.0005  # of a rehearsal's 3.9 ms


def test_a_quick_camera_leaves_half_of_the_core_free_of_warming():
    assert (
        serve(camera_times(300, period=1 / 120, jitter=0.0005), cost=0.0019)[2] < 0.0019 * 120 + 0.5
    )


def test_an_occasional_second_client_keeps_it_off():
    assert not any(serve(camera_times(200), 0.0004, lambda index: index % 15 == 3)[1])


def test_a_slow_model_is_not_run_twice():
    assert not any(serve(camera_times(60), cost=0.009)[1])


@pytest.mark.parametrize("case", ["irregular", "flood", "two cameras"])
def test_nothing_is_rehearsed_for_frames_that_cannot_be_foreseen(case):
    times = camera_times(100, period=0.002, jitter=0) if case == "flood" else camera_times(100)
    if case == "irregular":
        draw = random.Random(1)
        times = sorted(draw.uniform(5, 9) for _ in range(100))
    source = (lambda index: index % 2) if case == "two cameras" else (lambda index: 0)
    assert not any(serve(times, 0.0004, source)[1])


def test_a_camera_that_stops_is_waited_for_twice_and_then_costs_nothing():
    clock = FakeClock()
    warm_up = WarmUp(clock, lambda: None)
    warm_up.passes.append(0.001)
    for _ in range(20):
        clock.sleep(PERIOD)
        warm_up.arrived("camera", clock())
    last = clock()
    for wait in warm_up.waits():
        clock.sleep(wait or 0.0001)
    assert clock() - last == pytest.approx(2 * PERIOD, abs=0.001)


@pytest.mark.parametrize("rate", [10, 20, 60])
def test_the_window_holds_the_next_frame_at_other_rates(rate):
    rhythm, times = Rhythm(), camera_times(60, period=1 / rate, jitter=0.001)
    for time in times[:-1]:
        rhythm.note("camera", time)
    opens, closes, _ = rhythm.windows()[0]
    assert opens < times[-1] < closes < opens + 0.003


def test_rehearsals_run_the_engine_but_leave_no_trace(pilot, monkeypatch):
    seen, runs, real = [], [], pilot._engine.infer
    monkeypatch.setattr(pilot._engine, "infer", lambda views: runs.append(1) or real(views))
    camera = pilot.deployment.manifest.camera
    model = model_of(pilot)
    model.training_view[...] = preprocess(road_frame(offset=-1.0), camera, "rgb")
    core = Core(model, lambda job, views, commands, *_: seen.extend(commands), warm_up=True)
    for index in range(12):
        job = core.admit([FrameInfo("car", index, core.clock(), 0.0, 10.0)], "local")
        core.answer(job, preprocess(road_frame(30 + index / 30, 0.5), camera, "rgb")[None])
        due = core.clock() + PERIOD
        for wait in core.waits(job):
            core.clock.sleep(wait or 0.0001)
            if core.clock() > due - 0.0002:
                break
        core.clock.sleep(due - core.clock())
    assert len(runs) > 20
    assert [(command.frame_id, command.status) for command in seen] == [
        (n, "ok") for n in range(12)
    ]
