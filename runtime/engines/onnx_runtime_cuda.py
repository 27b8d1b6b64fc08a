"""ONNX Runtime's CUDA provider, with bound buffers and a CUDA graph."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ..arrays import Outputs, Pixels
from ..camera import VIEW_SHAPE
from ..errors import EngineError
from ..manifest import Precision
from .base import Engine, EngineSpec
from .cuda import ONE_AT_A_TIME
from .onnx_runtime import library, session_options

PROVIDER = "CUDAExecutionProvider"
DEVICE = "cuda"
OPTIONS = {"enable_cuda_graph": "1", "use_tf32": "0"}  # TF32 would round float32 to 10 bits


class OnnxRuntimeCudaEngine(Engine):
    name = "onnxruntime-cuda"
    module = "onnxruntime"
    extra = "gpu"
    on_gpu = True

    def __init__(self, model: Path, spec: EngineSpec) -> None:
        super().__init__(model, spec)
        # It keeps one graph for each thread that calls it, and a service has many threads.
        self._thread = ThreadPoolExecutor(1, "onnxruntime-cuda")
        self._thread.submit(self._start, model).result()

    @classmethod
    def installed(cls) -> bool:
        return super().installed() and PROVIDER in library().get_available_providers()

    @classmethod
    def version(cls) -> str:
        return str(library().__version__)

    @classmethod
    def precisions(cls) -> tuple[Precision, ...]:
        return ("float32", "float16")

    def _start(self, model: Path) -> None:
        ort, batch = library(), self.spec.batch
        ort.preload_dlls()  # CUDA and cuDNN, where pip put them
        options = session_options(self.spec)
        options.add_free_dimension_override_by_name("N", batch)  # a graph needs fixed shapes
        self._session = ort.InferenceSession(
            model, options, [(PROVIDER, OPTIONS)], enable_fallback=False
        )
        self._session.disable_fallback()
        if self._session.get_providers()[0] != PROVIDER:
            raise EngineError("ONNX Runtime could not load CUDA or cuDNN, and would use the CPU")
        on_device = ort.OrtValue.ortvalue_from_shape_and_type
        self._input = on_device([batch, *VIEW_SHAPE], np.uint8, DEVICE, 0)
        self._binding = self._session.io_binding()
        self._binding.bind_ortvalue_input("image", self._input)
        self._outputs = {}
        for output in self._session.get_outputs():
            self._outputs[output.name] = on_device(
                [batch, *output.shape[1:]], np.float32, DEVICE, 0
            )
            self._binding.bind_ortvalue_output(output.name, self._outputs[output.name])

    def _replay(self, views: Pixels) -> Outputs:
        self._input.update_inplace(np.ascontiguousarray(views))
        self._session.run_with_iobinding(self._binding)
        return {name: output.numpy() for name, output in self._outputs.items()}

    def _run_batch(self, views: Pixels) -> Outputs:
        with ONE_AT_A_TIME:
            return self._thread.submit(self._replay, views).result()
