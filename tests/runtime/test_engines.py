import json
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from painted import FakeClock

from steerline.export import export_untrained
from steerline.runtime import Bundle, BundleError, EngineError, Pilot
from steerline.runtime.choice import choose_engine
from steerline.runtime.engines import ENGINES, EngineSpec, onnx_runtime
from steerline.runtime.options import EngineOptions
from steerline.runtime.pacing import WALL_TIMER, Timer, paced


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.gpu] * kind.on_gpu) for kind in ENGINES.values()]
)
def test_every_engine_gives_the_probes_answers(request, kind, batch):
    if kind.obstacle():
        pytest.skip(kind.obstacle())
    bundle = request.getfixturevalue("gpu_bundle" if kind.on_gpu else "bundle")
    views, expected = bundle.probes()[0], bundle.probes()[1]["curvature"]
    assert len(views) == 256
    assert expected.std() > 0.003
    for precision in kind.precisions():
        outputs = kind.open(bundle, EngineSpec(kind.name, precision, batch=batch)).infer(
            views[:30]
        )["curvature"]
        error = np.abs(outputs - expected[:30]).max()
        # A lower precision that matched exactly would not be running in that precision.
        assert error < 1e-6 if precision == "float32" else 1e-7 < error < 0.25 * expected.std()


def choose(bundle, timer=WALL_TIMER, **pins):
    return choose_engine(Bundle.open(bundle.folder, EngineOptions(**pins)), timer)


@pytest.fixture
def rigged(monkeypatch, tmp_path):
    """Makes each engine cost what the test says on a fake clock, and err as it says."""
    monkeypatch.setenv("STEERLINE_CACHE", str(tmp_path))
    clock, costs, biases = FakeClock(), {}, {}
    for kind in [kind for kind in ENGINES.values() if not kind.on_gpu]:

        def run(self, views, real=kind.infer):
            key = (self.spec.name, self.spec.precision)
            clock.sleep(costs.get(key, 0.01))
            return {
                name: values + biases.get((*key, name), 0)
                for name, values in real(self, views).items()
            }

        monkeypatch.setattr(kind, "infer", run)
    return Timer(clock, clock.sleep), costs, biases


def test_the_fastest_is_chosen_and_remembered(bundle, rigged):
    timer, costs, _ = rigged
    costs["onnxruntime", "float32"] = 0.001
    assert choose(bundle, timer=timer).spec == EngineSpec("onnxruntime", "float32", 1)
    costs["openvino", "int8"] = 0.0001
    assert choose(bundle, timer=timer).spec.name == "onnxruntime"
    assert choose(bundle, engine="openvino", timer=timer).spec.precision == "int8"


@pytest.mark.parametrize(("output", "bias"), [("curvature", 0.002), ("novelty", 0.2)])
def test_an_engine_that_fails_the_probes_is_never_used(bundle, rigged, output, bias):
    timer, costs, biases = rigged
    costs["openvino", "int8"], costs["openvino", "float32"] = 0.001, 0.002
    biases["openvino", "int8", output] = bias
    assert choose(bundle, timer=timer).spec.precision == "float32"
    with pytest.raises(EngineError, match="fails the probes"):
        choose(bundle, engine="openvino", precision="int8", timer=timer)


@pytest.mark.parametrize(
    ("pins", "message"),
    [
        ({"engine": "tflite"}, "Choose from: openvino"),
        ({"precision": "float16"}, "--target tensorrt"),
        ({"precision": "int4"}, "no int4 variant"),
        ({"engine": "onnxruntime", "precision": "bfloat16"}, "bfloat16"),
    ],
)
def test_a_pin_that_cannot_be_met_is_an_error(bundle, pins, message):
    with pytest.raises(EngineError, match=message):
        choose(bundle, **pins)


def test_a_slow_frame_delays_the_next_and_the_wait_counts():
    clock = FakeClock()
    costs = [0.01, 0.25, 0.01, 0.01, 0.01]
    seconds = paced(lambda index: clock.sleep(costs[index]), 5, 10, Timer(clock, clock.sleep))
    assert [each for _, each in seconds] == pytest.approx([0.01, 0.25, 0.16, 0.07, 0.01])


@pytest.mark.parametrize("name", ["model.onnx", "model.int8.onnx", "probes.npz", "manifest.json"])
def test_a_damaged_or_missing_file_is_named(bundle_copy, name):
    path = bundle_copy / name
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(BundleError, match=f"{name}.*export-model"):
        Bundle.open(bundle_copy)
    path.unlink()
    with pytest.raises(BundleError, match=name):
        Bundle.open(bundle_copy)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99, "camera": "anything"}, "version 99.*Upgrade"),
        ({"limits": {"max_curvature": -1}}, "max_curvature"),
        ({"variants": [{"precision": "int8", "file": "../bundle/model.onnx"}]}, "missing"),
    ],
)
def test_a_newer_or_edited_manifest_is_refused(bundle_copy, change, message):
    path = bundle_copy / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(BundleError, match=message):
        Bundle.open(bundle_copy)


def test_an_untrained_bundle_must_be_asked_for(untrained, pinned):
    with pytest.raises(BundleError, match="allow_untrained"):
        Pilot.load(untrained.folder, channels="rgb")
    pilot = Pilot.load(untrained.folder, channels="rgb", allow_untrained=True, **pinned)
    camera = pilot.deployment.manifest.camera
    assert (camera.width, camera.height) == (960, 600)


def test_a_failing_engine_is_a_fault_for_a_car_and_an_error_for_a_score(pilot, bundle, monkeypatch):
    views = bundle.probes()[0]
    pilot.steer(views[0])
    with monkeypatch.context() as patch:
        patch.setattr(pilot._engine, "infer", lambda _: 1 / 0)
        commands = [pilot.clock.sleep(0.1) or pilot.steer(view) for view in views[1:3]]
        with pytest.raises(EngineError, match="division"):
            pilot.steer_batch(views[:1], streams=["simulated"], now=0)
    assert [command.status for command in commands] == ["held", "fault"]
    assert (commands[1].reason, pilot.engine_failures) == ("the engine failed: division by zero", 3)
    pilot.clock.sleep(0.1)
    assert (pilot.steer(views[3]).status, pilot.engine_failures) == ("ok", 0)


def test_frames_that_are_all_refused_never_reach_the_engine(pilot, monkeypatch):
    monkeypatch.setattr(pilot._engine, "infer", None)
    (command,) = pilot.steer_batch(np.zeros((1, 48, 160, 3), np.uint8), streams=["a"], now=0)
    assert command.reason == "the frame is blank"


def test_an_engine_that_fails_while_it_is_timed_is_passed_over(bundle, rigged, monkeypatch):
    real = ENGINES["openvino"].infer

    def infer(self, views):
        if len(views) == 1:  # its warming goes well
            raise EngineError("the device is lost")
        return real(self, views)

    monkeypatch.setattr(ENGINES["openvino"], "infer", infer)
    assert choose(bundle, precision="float32", timer=rigged[0]).spec.name == "onnxruntime"


def test_a_cache_that_cannot_be_written_does_not_stop_the_start(
    bundle, pinned, tmp_path, monkeypatch
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("STEERLINE_CACHE", str(tmp_path / "file/cache"))
    assert choose(bundle, **pinned).spec.precision == "float32"


def test_onnx_runtime_quantises_as_much_for_us_as_by_default(tmp_path, monkeypatch):
    model = export_untrained("mixer-tiny", tmp_path / "bundle").folder / "model.int8.onnx"
    ours, plain = onnx_runtime.session_options(EngineSpec("", "int8")), onnxruntime.SessionOptions()
    for name, options in (("ours", ours), ("plain", plain)):
        options.optimized_model_filepath = str(tmp_path / f"{name}.onnx")
    monkeypatch.setattr(onnx_runtime, "session_options", lambda spec: ours)
    ENGINES["onnxruntime"](model, EngineSpec("onnxruntime", "int8"))
    onnxruntime.InferenceSession(model, plain)
    kept, expected = (
        Counter(node.op_type for node in onnx.load(tmp_path / f"{name}.onnx").graph.node)
        for name in ("ours", "plain")
    )
    assert kept == expected
