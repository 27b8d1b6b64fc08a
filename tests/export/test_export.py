import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from painted import command

from steerline.export import assembly, bundling, export_run, export_untrained
from steerline.export.gate import PROBES, VIEWS, closed_loop_objection, view_objection
from steerline.runtime import Bundle, BundleError, EngineError, Pilot, SteerlineError, TraceError
from steerline.runtime.manifest import PairedEpisodes
from steerline.runtime.parity import CURVATURE, NOVELTY, Output, OutputError
from steerline.train import Run, named_recipe, train


def test_plain_onnx_runtime_runs_the_model_as_pytorch_does(bundle, run):
    session = onnxruntime.InferenceSession(bundle.folder / "model.onnx")
    (image,), (curvature, _, path) = session.get_inputs(), session.get_outputs()
    assert (image.name, image.type, image.shape) == ("image", "tensor(uint8)", ["N", 48, 160, 3])
    assert (curvature.name, curvature.type, curvature.shape) == (
        "curvature",
        "tensor(float)",
        ["N"],
    )
    assert (path.name, path.shape) == ("path", ["N", len(bundle.manifest.following.lengths), 2])
    views = bundle.probes()[0][:5]
    np.testing.assert_allclose(
        session.run(None, {"image": views})[0], run.network().predict(views), atol=1e-5
    )


def test_the_files_are_standard_and_hold_no_local_paths(bundle, long_trace):
    for path in bundle.folder.glob("*.onnx"):
        model = onnx.load(path)
        onnx.checker.check_model(model)
        assert {node.domain for node in model.graph.node} == {""}
        assert b".py" not in path.read_bytes()[:20000]
    assert str(long_trace.parent) not in (bundle.folder / "manifest.json").read_text()


def test_the_manifest_holds_the_gates_evidence(bundle):
    evidence = Bundle.open(bundle.folder).manifest.variant("int8").evidence
    assert (evidence.views, evidence.closed_loop.episodes) == (2000, 100)
    assert 0 < evidence.error.rms <= 0.05 * evidence.error.spread
    assert evidence.closed_loop.informative


def scale_last_layer(path, factor):
    model = onnx.load(path)
    last = [node for node in model.graph.node if node.op_type == "Gemm"][-1]
    (weight,) = (tensor for tensor in model.graph.initializer if tensor.name == last.input[1])
    weight.CopyFrom(
        numpy_helper.from_array(numpy_helper.to_array(weight) * np.float32(factor), weight.name)
    )
    onnx.save(model, path)


def spoil(monkeypatch, writer, factor):
    module = bundling if writer == "write_onnx" else assembly
    real = getattr(module, writer)

    def spoiled(source, target, *rest, **options):
        real(source, target, *rest, **options)
        scale_last_layer(target, factor)

    monkeypatch.setattr(module, writer, spoiled)


def test_a_spoiled_variant_fails_the_gate_and_cannot_be_served(run, bundle_copy, monkeypatch):
    spoil(monkeypatch, "write_int8", 1.1)
    (bundle_copy / "manifest.json").write_text("{")
    manifest = export_run(run, bundle_copy).manifest  # over an earlier, damaged bundle
    assert "RMS error" in manifest.variants[-1].rejected
    assert not (bundle_copy / "model.int8.onnx").exists()
    with pytest.raises(EngineError, match="may not be served"):
        Pilot.load(bundle_copy, channels="rgb", precision="int8")


def test_a_wrong_float32_file_gives_no_bundle(run, tmp_path, monkeypatch):
    spoil(monkeypatch, "write_onnx", 1.01)
    with pytest.raises(BundleError, match="does not match PyTorch"):
        export_run(run, tmp_path / "bundle")
    assert not list(tmp_path.iterdir())


def test_one_large_or_missing_output_breaks_the_bounds():
    reference = np.random.default_rng(0).normal(0, 0.01, 2000)
    outputs = reference + 0.0004
    assert not OutputError.between(outputs, reference).objection("int8")
    for bad in (reference[0] + 0.003, np.nan):
        outputs[0] = bad
        assert OutputError.between(outputs, reference).objection("int8")


@pytest.mark.parametrize(
    ("float32", "crashes", "rise", "passes"),
    [(3, 4, 0.05, True), (3, 5, 0.0, False), (0, 0, 0.06, False), (60, 90, 1.0, True)],
)
def test_the_closed_loop_bounds(float32, crashes, rise, passes):
    paired = PairedEpisodes(100, float32, crashes, rise, informative=float32 <= 50)
    assert (closed_loop_objection(paired) == "") == passes


def test_what_is_already_in_the_folder_is_never_lost(run, bundle_copy):
    with pytest.raises(BundleError, match="holds a trained bundle"):
        export_untrained("steernet", bundle_copy)
    (bundle_copy / "notes.txt").write_text("mine")
    with pytest.raises(SteerlineError, match=r"notes\.txt"):
        export_run(run, bundle_copy)
    assert Bundle.open(bundle_copy).manifest.trained


@pytest.mark.slow
def test_a_model_that_cannot_drive_replaces_no_good_one_and_does_not_pass(
    bundle, bundle_copy, long_trace, tmp_path
):
    lost = train("steernet-8", long_trace, tmp_path / "run", named_recipe(steps=2, batch_size=2))
    with pytest.raises(BundleError, match=r"crashes in \d+ of the gate's 100 episodes.*is kept"):
        export_run(lost, bundle_copy)
    assert Bundle.open(bundle_copy).manifest == bundle.manifest
    finished = command("export-model", "--run", lost.folder, "--out", tmp_path / "new")
    assert (finished.returncode, "passed" in finished.stdout) == (3, False)
    assert Bundle.open(tmp_path / "new").manifest.crashes_mostly


def test_moved_traces_are_asked_for(run, long_trace, tmp_path):
    copy = shutil.copytree(run.folder, tmp_path / "run")
    settings = copy / "run.json"
    settings.write_text(settings.read_text().replace(str(long_trace), "/gone"))
    with pytest.raises(TraceError, match=r"/gone.*--traces"):
        export_run(Run.open(copy), tmp_path / "bundle")
    assert Run.open(copy).traces([long_trace])[0].folder == long_trace


def test_traces_whose_camera_was_edited_are_refused(run, long_trace, tmp_path):
    params = shutil.copytree(long_trace, tmp_path / "trace") / "params.xml"
    params.write_text(params.read_text().replace("104, 50", "110, 50"))
    with pytest.raises(TraceError, match=r"params\.xml has changed"):
        export_run(run, tmp_path / "bundle", traces=[params.parent])


@pytest.mark.parametrize(
    ("output", "error"), [(CURVATURE, 0.08), (NOVELTY, 0.2), (Output("any", (2,)), 0.08)]
)
def test_the_gate_rejects_a_variant_that_serving_would_refuse_on_the_probes(output, error):
    expected = np.multiply.outer(np.resize([-1.0, 1.0], VIEWS), np.ones(output.shape))

    def objection(views):
        given = expected.copy()
        given[views] += error
        return view_objection([output], "int8", {output.name: given}, {output.name: expected})

    assert objection(slice(-PROBES, None)) == ""
    assert objection(slice(PROBES)).startswith("on the probes, ")


def test_runs_bundles_and_traces_may_be_named_as_text(run, bundle, long_trace):
    assert Run.open(str(run.folder)) == run
    assert Bundle.open(str(bundle.folder)).folder == bundle.folder
    assert [trace.folder for trace in run.traces(str(long_trace))] == [long_trace]
