import json
import shutil

import numpy as np
import onnx
import pytest
from painted import command

from steerline.export import TensorRtTarget
from steerline.runtime import Bundle, BundleError, EngineError, Pilot, SteerlineError
from steerline.runtime.engines import ENGINES, EngineSpec
from steerline.runtime.engines.cuda import Gpu, missing_gpu
from steerline.runtime.options import EngineOptions

RTX = ENGINES["tensorrt-rtx"]
needs_rtx = pytest.mark.skipif(not RTX.installed(), reason="the rtx extra is not installed")
needs_no_gpu = pytest.mark.skipif(not missing_gpu(), reason="this is about machines with no GPU")


def test_the_gpu_variants_pass_the_gate_and_each_gets_an_engine(gpu_bundle):
    manifest = Bundle.open(gpu_bundle.folder, EngineOptions(trust_engines=True)).manifest
    for precision in ("float16", "int8"):
        evidence = manifest.variant(precision, symmetric=True).evidence
        assert (evidence.views, evidence.closed_loop.episodes) == (2000, 100)
        assert evidence.error.rms > 0
    assert [engine.precision for engine in manifest.engines] == ["float32", "float16", "int8"]
    assert {engine.has_run for engine in manifest.engines} == {not missing_gpu()}
    assert manifest.variant("int8").file != manifest.variant("int8", symmetric=True).file


def test_float16_leaves_normalisation_and_the_answer_in_float32(gpu_bundle):
    graph = onnx.shape_inference.infer_shapes(
        onnx.load(gpu_bundle.folder / "model.float16.onnx")
    ).graph
    types = {
        each.name: each.type.tensor_type.elem_type for each in (*graph.value_info, *graph.output)
    }

    def made_by(operator):
        return [types[node.output[0]] for node in graph.node if node.op_type == operator]

    assert set(made_by("Conv")) == {onnx.TensorProto.FLOAT16}
    assert set(made_by("MatMul")) == {onnx.TensorProto.FLOAT}  # the local contrast's
    assert [*made_by("LayerNormalization"), made_by("Gemm")[-1]] == [onnx.TensorProto.FLOAT] * 2
    assert [node.op_type for node in graph.node if "image" in node.input] == ["Cast"]


def test_tensorrts_int8_is_symmetric(gpu_bundle):
    graph = onnx.load(gpu_bundle.folder / "model.int8-symmetric.onnx").graph
    constants = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    zeros = [constants[node.input[2]] for node in graph.node if "uantizeLinear" in node.op_type]
    assert len(zeros) > 8
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zeros)


def test_a_shipped_engine_is_offered_only_when_trusted_and_whole(gpu_bundle, tmp_path):
    folder = shutil.copytree(gpu_bundle.folder, tmp_path / "bundle")
    library = gpu_bundle.manifest.engines[0].library
    assert Bundle.open(folder).trusted_engines(library, "int8") == []
    assert Bundle.open(folder, EngineOptions(trust_engines=True)).trusted_engines(
        library, "int8"
    ) == [folder / "model.int8.engine"]
    (folder / "model.int8.engine").write_bytes(b"other code")
    assert Pilot.load(folder, channels="rgb", engine="openvino", precision="float32")
    with pytest.raises(BundleError, match=r"model\.int8\.engine"):
        Bundle.open(folder, EngineOptions(trust_engines=True))


@needs_rtx
def test_the_cache_tells_models_gpus_and_versions_apart(gpu_bundle, monkeypatch):
    full, half = (gpu_bundle.folder / name for name in ("model.onnx", "model.float16.onnx"))
    one, other = Gpu("one", "sm89", 13000), Gpu("other", "sm89", 13000)
    paths = [
        RTX.cache_path(*key)
        for key in ((full, 1, one), (half, 1, one), (full, 1, other), (full, 4, one))
    ]
    assert RTX.cache_path(full, 1, one) == paths[0]
    monkeypatch.setattr(RTX, "version", lambda: "99")
    assert len({*paths, RTX.cache_path(full, 1, one)}) == 5


@needs_rtx
def test_tensorrts_own_reason_for_a_failure_is_given(tmp_path):
    (tmp_path / "model.onnx").write_text("not a model")
    with pytest.raises(EngineError, match=r"could not read model\.onnx: .*[Pp]ars"):
        RTX.build(tmp_path / "model.onnx", ["sm89"])


@needs_rtx
def test_gpus_are_named_as_people_write_them():
    assert TensorRtTarget.find(["SM_89", "8.9", "120"]).gpus == ("sm89", "sm120")
    with pytest.raises(SteerlineError, match=r"sm87.*Jetson"):
        TensorRtTarget.find(["8.7"])


@needs_rtx
@needs_no_gpu
@pytest.mark.parametrize("arch", ["steernet", pytest.param("convnext", marks=pytest.mark.slow)])
def test_export_says_what_it_built_and_that_it_has_not_run(arch, tmp_path):
    finished = command("export-model", "--arch", arch, "--target", "tensorrt", cwd=tmp_path)
    assert finished.returncode == 0, finished.stderr
    assert "for sm80, sm86, sm89, sm120, sm121. It has NOT been run" in finished.stdout
    folder = tmp_path / "bundles" / arch
    assert (folder / "model.float16.engine").stat().st_size > (
        folder / "model.onnx"
    ).stat().st_size / 3
    assert (
        command("export-model", "--arch", "steernet", "--out", folder).returncode == 0
    )  # replaceable


@needs_no_gpu
@pytest.mark.parametrize("name", [name for name, kind in ENGINES.items() if kind.on_gpu])
def test_a_gpu_engine_asked_for_by_name_never_falls_back(bundle, name):
    with pytest.raises(EngineError, match=f"{name} needs a GPU"):
        Pilot.load(bundle.folder, channels="rgb", engine=name)


def test_doctor_names_each_engine_and_what_it_lacks():
    found = {
        each["name"]: each
        for each in json.loads(command("steerline", "doctor", "--json").stdout)["engines"]
    }
    assert list(found) == list(ENGINES)
    assert (found["openvino"]["problem"], found["openvino"]["version"][:2]) == ("", "20")
    assert ("pip install '.[gpu]'" in found["tensorrt"]["problem"]) != ENGINES[
        "tensorrt"
    ].installed()


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [ENGINES["tensorrt"], RTX])
def test_an_engine_is_cached_and_a_stale_one_is_built_again(
    gpu_bundle, kind, tmp_path, monkeypatch
):
    if kind.obstacle():
        pytest.skip(kind.obstacle())
    monkeypatch.setenv("STEERLINE_CACHE", str(tmp_path))
    spec, (views, expected) = EngineSpec(kind.name, "float32"), gpu_bundle.probes()
    plan = kind.open(gpu_bundle, spec).plan
    (cached,) = tmp_path.glob("*/*.engine")  # it built one, since nobody has trusted the bundle's
    written = cached.stat().st_mtime_ns
    assert kind.open(gpu_bundle, spec).plan == plan == cached.read_bytes()
    assert cached.stat().st_mtime_ns == written
    cached.write_bytes(b"from another version")
    np.testing.assert_allclose(
        kind.open(gpu_bundle, spec).infer(views)["curvature"], expected["curvature"], atol=1e-5
    )
    if gpu_bundle.manifest.engines[0].library == kind.name:
        cached.unlink()
        trusted = Bundle.open(gpu_bundle.folder, EngineOptions(trust_engines=True))
        shipped = (gpu_bundle.folder / "model.float32.engine").read_bytes()
        assert kind.open(trusted, spec).plan == shipped
