"""OpenVINO on the CPU."""

import copy
import functools
import sys
from pathlib import Path
from typing import Any

from ..arrays import Outputs, Pixels
from ..camera import VIEW_SHAPE
from ..manifest import Precision
from .base import Engine, EngineSpec

_CONVERTER = "openvino.tools.ovc"


@functools.cache
def _core() -> Any:
    # `import openvino` reports usage from its model converter, which it treats as optional.
    # A None entry makes that one import fail; the caller can still import it afterwards.
    hidden = sys.modules.setdefault(_CONVERTER, None) is None  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        if hidden:
            del sys.modules[_CONVERTER]
    return openvino.Core()


class OpenVinoEngine(Engine):
    name = module = "openvino"
    extra = "all"

    def __init__(self, model: Path, spec: EngineSpec, streams: int = 1) -> None:
        super().__init__(model, spec)
        graph = _core().read_model(model)
        graph.reshape([spec.batch, *VIEW_SHAPE])
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": spec.threads,
            # Left alone, it picks bf16 wherever the chip has it.
            "INFERENCE_PRECISION_HINT": "bf16" if spec.precision == "bfloat16" else "f32",
            # Pinning would tie the caller's thread to a core that the client may be using.
            "ENABLE_CPU_PINNING": False,
        }
        self._compiled = _core().compile_model(graph, "CPU", settings)
        self._open_request()

    def twin(self) -> "OpenVinoEngine":
        """Shares the weights, and can run at the same time if there are `streams` enough."""
        twin = copy.copy(self)
        twin._open_request()
        return twin

    def _open_request(self) -> None:
        self._request = self._compiled.create_infer_request()
        self._input = self._request.get_input_tensor().data
        self._outputs: Outputs = {
            name: self._request.get_tensor(port).data
            for port in self._compiled.outputs
            for name in port.names
        }

    @classmethod
    def version(cls) -> str:
        return str(_core().get_versions("CPU")["CPU"].build_number).split("-")[0]

    @classmethod
    def precisions(cls) -> tuple[Precision, ...]:
        if "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
            return ("float32", "bfloat16", "int8")
        return ("float32", "int8")

    def _run_batch(self, views: Pixels) -> Outputs:
        self._input[...] = views
        self._request.infer(share_outputs=True)
        return self._outputs
