"""TensorRT (10.3 to 11) and TensorRT-RTX, through the calls that they share.

Both report failure by returning False or None, and the reason only to their logger.
"""

import collections
import functools
import importlib
import logging
import math
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..arrays import Outputs, Pixels
from ..bundle import Bundle
from ..camera import VIEW_SHAPE
from ..errors import EngineError, SettingError
from ..manifest import Precision
from ..storage import cache_folder, checksum, digest_of, remember
from .base import Engine, EngineSpec
from .cuda import CudaStep, Gpu, find_gpu

_ALIGNMENT = 256  # bytes
_Value = TypeVar("_Value")
_log = logging.getLogger(__name__)


class _Library:
    """A TensorRT module, with the one logger that it accepts in a process."""

    def __init__(self, module: str) -> None:
        self.trt: Any = importlib.import_module(module)
        trt, errors = self.trt, collections.deque[str](maxlen=3)

        class Logger(trt.ILogger):  # type: ignore[name-defined, misc]
            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= int(trt.ILogger.Severity.ERROR):
                    errors.append(message.strip())

        self.logger, self._errors = Logger(), errors

    def checked(self, result: _Value | None, failure: str) -> _Value:
        reasons = "; ".join(self._errors) or "it gave no reason"
        self._errors.clear()
        if result is None or result is False:
            raise EngineError(f"TensorRT could not {failure}: {reasons}")
        return result


_library = functools.cache(_Library)


class TensorRtEngine(Engine):
    name = "tensorrt"
    module = "tensorrt"
    extra = "gpu"
    on_gpu = True
    symmetric_int8 = True

    def __init__(self, model: Path, spec: EngineSpec, shipped: Sequence[Path] = ()) -> None:
        """`shipped` are engines that the user trusts. One that does not load here is passed over."""
        super().__init__(model, spec)
        library = _library(self.module)
        self._runtime = library.checked(library.trt.Runtime(library.logger), "start")
        cached = self.cache_path(model, spec.batch, find_gpu())
        for path in (cached, *shipped):
            try:
                self._start(path.read_bytes())
            except OSError:
                continue
            except EngineError as problem:
                _log.info("%s is stale, so it is not used. %s", path.name, problem)
            else:
                return
        _log.info("Building a %s engine for this GPU (once per bundle and version)", spec.precision)
        plan = self.build(model, batch=spec.batch)
        self._start(plan)
        remember(cached, plan)

    @classmethod
    def open(cls, bundle: Bundle, spec: EngineSpec) -> Engine:
        model = bundle.folder / cls.variant(bundle.manifest, spec.precision).file
        return cls(model, spec, bundle.trusted_engines(cls.name, spec.precision))

    @classmethod
    def cache_path(cls, model: Path, batch: int, gpu: Gpu | str) -> Path:
        key = digest_of([checksum(model), batch, gpu, cls.name, cls.version()])
        return cache_folder("tensorrt") / f"{key}.engine"

    @classmethod
    def version(cls) -> str:
        return str(_library(cls.module).trt.__version__)

    @classmethod
    def precisions(cls) -> tuple[Precision, ...]:
        return ("float32", "float16", "int8")

    @classmethod
    def build(cls, model: Path, gpus: Sequence[str] = (), batch: int = 1) -> bytes:
        """A serialised engine, for the named `gpus` or else for this machine's."""
        library = _library(cls.module)
        trt, checked = library.trt, library.checked
        builder = checked(trt.Builder(library.logger), "start")
        typed = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        network = checked(builder.create_network(typed), "create a network")
        parser = trt.OnnxParser(network, library.logger)
        checked(parser.parse_from_file(str(model)), f"read {model.name}")
        network.get_input(0).shape = (batch, *VIEW_SHAPE)
        config = checked(builder.create_builder_config(), "configure the build")
        config.clear_flag(trt.BuilderFlag.TF32)  # it would round float32 to 10 bits
        cls._aim(config, gpus)
        return bytes(checked(builder.build_serialized_network(network, config), "build the engine"))

    @classmethod
    def _aim(cls, config: Any, gpus: Sequence[str]) -> None:
        if gpus:
            raise SettingError("TensorRT builds only for the GPU that it runs on.")

    def _start(self, plan: bytes) -> None:
        checked, batch = _library(self.module).checked, self.spec.batch
        engine = checked(self._runtime.deserialize_cuda_engine(plan), "load the engine")
        names = map(engine.get_tensor_name, range(engine.num_io_tensors))
        shapes = {name: tuple(engine.get_tensor_shape(name)) for name in names}
        if shapes.pop("image", None) != (batch, *VIEW_SHAPE) or shapes.get("curvature") != (batch,):
            raise EngineError(f"The engine does not take {batch} views and give their curvatures")
        context = checked(engine.create_execution_context(), "prepare the engine")
        # One copy brings back every output, each in a row that starts where TensorRT allows.
        row_bytes = _ALIGNMENT * math.ceil(4 * max(map(math.prod, shapes.values())) / _ALIGNMENT)
        step = CudaStep((batch, *VIEW_SHAPE), (len(shapes), row_bytes // 4))
        checked(context.set_tensor_address("image", step.input_address), "bind the image")
        for row, name in enumerate(shapes):
            address = step.output_address + row * row_bytes
            checked(context.set_tensor_address(name, address), f"bind {name}")
        step.record(lambda: checked(context.execute_async_v3(step.stream), "run the engine"))
        self._step, self._shapes, self.plan = step, shapes, plan
        # The graph points into these, and TensorRT wants each freed before the one that made it.
        weakref.finalize(self, _release_in_order, [self._runtime, engine, context, step])

    def _run_batch(self, views: Pixels) -> Outputs:
        rows = zip(self._shapes.items(), self._step.run(views), strict=True)
        return {name: row[: math.prod(shape)].reshape(shape) for (name, shape), row in rows}


def _release_in_order(parts: list[object]) -> None:
    while parts:
        parts.pop()


class TensorRtRtxEngine(TensorRtEngine):
    name = "tensorrt-rtx"
    module = "tensorrt_rtx"
    extra = "rtx"

    @classmethod
    def known_gpus(cls) -> list[str]:
        """Those that it can build for ahead of time. Not Turing, where it has no float32 matrix product."""
        members = _library(cls.module).trt.ComputeCapability.__members__
        return [name.lower() for name in members if name.startswith("SM") and name != "SM75"]

    @classmethod
    def _aim(cls, config: Any, gpus: Sequence[str]) -> None:
        library = _library(cls.module)
        config.set_flag(library.trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # needed for CUDA graphs
        config.num_compute_capabilities = len(gpus) or 1
        for index, name in enumerate(gpus or ["current"]):
            capability = getattr(library.trt.ComputeCapability, name.upper())
            library.checked(config.set_compute_capability(capability, index), f"build for {name}")
