"""Who gets the engine, and what a swap keeps. The engine is held by hand, so nothing is timed."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest
from inside import changed, in_process, model_of
from painted import road_frame, until

from steerline.runtime import BundleError, Pilot, preprocess
from steerline.runtime.command import FrameInfo
from steerline.server.open_inference import grpc_schema, rpc
from steerline.server.scheduling import core as core_module


@pytest.fixture
def core(pilot):
    return in_process(pilot).core


def view(core, distance=30.0, offset=0.0):
    camera = core.model.description.manifest.camera
    return preprocess(road_frame(distance, offset), camera, "rgb")[None]


def admit(core, stream, frame_id=0, speed=None, **options):
    return core.admit([FrameInfo(stream, frame_id, core.clock(), 0.0, speed)], "local", **options)


def steer(core, stream, offset=0.0, **options):
    return core.answer(admit(core, stream, **options), view(core, core.clock() % 1 * 30, offset))


@contextlib.contextmanager
def engine_busy(core):
    """Gives a function that queues a job, and a list that gets the commands as they are made."""
    answered, real = [], core.model.pilot.answer

    def queue(job):
        waiting = core._turns.waiting
        future = pool.submit(core.answer, job, view(core))
        until(lambda: core._turns.waiting > waiting or future.done())
        return future

    def answer(views, infos, **options):
        answered.append(infos[0].stream)
        return real(views, infos, **options)

    core.model.pilot.answer = answer
    with ThreadPoolExecutor(10) as pool:
        core._turns.acquire(0)
        try:
            yield queue, answered
        finally:
            core._turns.release()


def test_a_camera_goes_before_a_flood_and_is_never_turned_away(core, monkeypatch):
    monkeypatch.setattr(core_module, "MAX_WAITING", 3)
    for _ in range(10):
        steer(core, "camera")
        for _ in range(10):
            core.clock.sleep(0.003)
            steer(core, "flood")
    with engine_busy(core) as (queue, answered):
        for name in ("flood", "new", None):
            queue(admit(core, name))
        refused = queue(admit(core, "one too many"))
        core.clock.sleep(0.001)
        queue(admit(core, "camera"))
    assert answered == ["camera", "new", "flood", None]
    assert isinstance(refused.exception(), core_module.BusyError)


def test_the_newest_frame_wins_and_the_others_cost_no_inference(core):
    with engine_busy(core) as (queue, answered):
        futures = []
        for number in range(3):
            core.clock.sleep(0.01)
            futures.append(queue(admit(core, "camera", number)))
    assert [future.result().commands[0].reason for future in futures] == [
        "a newer frame came"
    ] * 2 + [""]
    assert answered == ["camera"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "the frame is 200 ms old"),
        ({"timeout": 0.1}, "the timeout passed"),
        ({"realtime": False}, ""),
    ],
)
def test_a_frame_ages_while_it_waits_unless_it_is_simulated(core, options, reason):
    job = admit(core, "camera", **options)
    core.clock.sleep(0.2)
    assert core.answer(job, view(core)).commands[0].reason == reason


def test_a_grpc_stream_passes_over_its_backlog(core):
    def requests():
        for number in range(5):
            request = grpc_schema.MESSAGES["ModelInferRequest"](
                model_name="steering", id=str(number)
            )
            request.parameters["sequence_id"].int64_param = 1
            inputs = {"image": view(core, number), "captured_at": np.array([number / 30])}
            grpc_schema.write_tensors(inputs, request.inputs, request.raw_input_contents)
            yield request.SerializeToString()
        core._turns.release()

    core._turns.acquire(0)
    parse = grpc_schema.MESSAGES["ModelStreamInferResponse"].FromString
    replies = list(map(parse, rpc.stream_infer(core, requests())))
    assert [reply.infer_response.id for reply in replies] == list("01234")
    assert [reply.error_message for reply in replies] == ["fault: a newer frame came"] * 4 + [""]


def test_a_swap_keeps_the_jerk_limit_and_tells_the_client(core, bundle):
    old = core.model.description.identity
    before = steer(core, "camera", 0.8, speed=10, identity=old).commands[0]
    int8 = Pilot.load(bundle.folder, channels="rgb", precision="int8", clock=core.clock)
    core.swap(model_of(changed(int8, following=None)))  # which would smooth the jump by itself
    core.clock.sleep(0.04)
    reply = steer(core, "camera", -0.8, speed=10, identity=old)
    assert reply.commands[0].curvature - before.curvature == pytest.approx(5 * 0.04 / 100)
    assert reply.deployment.engine.precision == "int8"
    assert steer(core, "simulated", identity=old, realtime=False).commands == []


def test_a_swap_to_another_camera_is_refused(core, pilot):
    manifest = pilot.deployment.manifest
    tilted = msgspec.structs.replace(
        manifest, camera=msgspec.structs.replace(manifest.camera, pitch=0.1)
    )
    with pytest.raises(BundleError, match="pitch"):
        core.swap(model_of(changed(pilot, camera=tilted.camera)))
    assert core.model.pilot is pilot
