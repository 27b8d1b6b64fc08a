"""ONNX Runtime on the CPU."""

import os
from pathlib import Path
from types import ModuleType
from typing import Any

from ..arrays import Outputs, Pixels
from ..manifest import Precision
from .base import Engine, EngineSpec

# ONNX Runtime reports usage to its maker unless this is set before anything imports it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def library() -> ModuleType:
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case the caller imported it before us
    module: ModuleType = onnxruntime
    return module


def session_options(spec: EngineSpec) -> Any:
    options = library().SessionOptions()
    options.intra_op_num_threads = spec.threads
    options.log_severity_level = 3
    return options


class OnnxRuntimeEngine(Engine):
    name = module = "onnxruntime"
    extra = "cpu"

    def __init__(self, model: Path, spec: EngineSpec) -> None:
        super().__init__(model, spec)
        # The batch size stays free. With fixed shapes it fuses a token's MatMul and Add into a Gemm
        # that it then leaves unquantised, which makes int8 up to ten times slower.
        options = session_options(spec)
        # Workers spin between the operators of a run, but must not burn a core between frames.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = library().InferenceSession(model, options, ["CPUExecutionProvider"])
        self._names = [output.name for output in self._session.get_outputs()]

    @classmethod
    def version(cls) -> str:
        return str(library().__version__)

    @classmethod
    def precisions(cls) -> tuple[Precision, ...]:
        return ("float32", "int8")

    def _run_batch(self, views: Pixels) -> Outputs:
        return dict(zip(self._names, self._session.run(None, {"image": views}), strict=True))
