"""Ways to run a bundle's ONNX files. A new engine is one file here and one entry in `ENGINES`."""

from .base import Engine, EngineSpec
from .onnx_runtime import OnnxRuntimeEngine
from .onnx_runtime_cuda import OnnxRuntimeCudaEngine
from .open_vino import OpenVinoEngine
from .tensor_rt import TensorRtEngine, TensorRtRtxEngine

ENGINES: dict[str, type[Engine]] = {
    engine.name: engine
    for engine in (
        OpenVinoEngine,
        OnnxRuntimeEngine,
        TensorRtEngine,
        TensorRtRtxEngine,
        OnnxRuntimeCudaEngine,
    )
}

__all__ = ["ENGINES", "Engine", "EngineSpec"]
