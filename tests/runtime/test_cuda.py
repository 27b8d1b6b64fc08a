"""The GPU code: run where there is a GPU, and checked against its libraries everywhere."""

import ast
import functools
import importlib
import inspect
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from steerline.runtime import EngineError
from steerline.runtime.engines import ENGINES, EngineSpec, cuda, onnx_runtime_cuda, tensor_rt

TENSORRT_CLASSES = {
    "builder": "Builder",
    "network": "INetworkDefinition",
    "parser": "OnnxParser",
    "config": "IBuilderConfig",
    "self._runtime": "Runtime",
    "engine": "ICudaEngine",
    "context": "IExecutionContext",
}


def nodes(module, kind, leave_out=""):
    tree = ast.parse(inspect.getsource(module))
    tree.body = [node for node in tree.body if getattr(node, "name", None) != leave_out]
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


@pytest.mark.parametrize("name", ["tensorrt", "tensorrt_rtx"])
def test_every_tensorrt_name_that_we_use_is_in_the_library(name):
    trt, checked = pytest.importorskip(name), set()
    for node in nodes(tensor_rt, ast.Attribute, "TensorRtRtxEngine" * (name == "tensorrt")):
        owner = ast.unparse(node.value)
        path = (
            re.sub(r"^(.*\.)?trt\b", "", ast.unparse(node)) if re.search(r"\btrt\b", owner) else ""
        )
        if owner in TENSORRT_CLASSES:
            path = f".{TENSORRT_CLASSES[owner]}.{node.attr}"
        if path:
            functools.reduce(getattr, path.split(".")[1:], trt)
            checked.add(path)
    assert {".IExecutionContext.execute_async_v3", ".BuilderFlag.TF32"} < checked


def test_every_cuda_call_has_the_librarys_name_and_number_of_arguments():
    runtime = pytest.importorskip("cuda.bindings.runtime")
    calls = [node for node in nodes(cuda, ast.Call) if ast.unparse(node.func) == "call"]
    assert len(calls) > 10
    for node in calls:
        name, given = node.args[0].value, node.args[1:]
        declared = re.match(rf"{name}\((.*)\)", getattr(runtime, name).__doc__)[1]
        assert len(given) == (declared.count(",") + 1 if declared else 0), name
    members = [runtime, runtime.cudaError_t, runtime.cudaMemcpyKind, runtime.cudaStreamCaptureMode]
    for node in nodes(cuda, ast.Attribute):
        assert not node.attr.startswith("cuda") or any(hasattr(each, node.attr) for each in members)
    assert all(hasattr(runtime.cudaDeviceProp, field) for field in ("name", "major", "minor"))


def test_the_cuda_providers_binding_calls_work_when_pointed_at_the_cpu(bundle, monkeypatch):
    """This checks our use of the library. It does not show that the engine runs on a GPU."""
    for name, value in (("PROVIDER", "CPUExecutionProvider"), ("DEVICE", "cpu"), ("OPTIONS", {})):
        monkeypatch.setattr(onnx_runtime_cuda, name, value)
    kind, (views, expected) = ENGINES["onnxruntime-cuda"], bundle.probes()
    engine = kind.open(bundle, EngineSpec(kind.name, "float32"))
    np.testing.assert_allclose(
        engine.infer(views[:9])["curvature"], expected["curvature"][:9], atol=1e-6
    )


@pytest.mark.skipif(not cuda.missing_gpu(), reason="this is about machines with no GPU")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_onnx_runtimes_silent_fall_back_to_the_cpu_is_caught(bundle):
    with pytest.raises(EngineError, match="would use the CPU"):
        ENGINES["onnxruntime-cuda"].open(bundle, EngineSpec("onnxruntime-cuda", "float32"))


@pytest.mark.gpu
def test_a_recorded_step_replays_on_new_input_from_any_thread():
    kinds = importlib.import_module("cuda.bindings.runtime").cudaMemcpyKind
    step, enqueued = cuda.CudaStep((16,), (4,)), []

    def copy():
        enqueued.append(True)
        addresses = step.output_address, step.input_address
        cuda.call("cudaMemcpyAsync", *addresses, 16, kinds.cudaMemcpyDeviceToDevice, step.stream)

    step.record(copy)
    with ThreadPoolExecutor(1) as other_thread:
        for values in np.random.default_rng(0).random((20, 4), np.float32):
            np.testing.assert_array_equal(
                other_thread.submit(step.run, values.view(np.uint8)).result(), values
            )
    assert len(enqueued) == 2


@pytest.mark.gpu
def test_a_failed_cuda_call_raises():
    with pytest.raises(EngineError, match="cudaErrorMemoryAllocation"):
        cuda.call("cudaMalloc", 1 << 50)
