"""CUDA plumbing for one fixed-size step: buffers, a stream, and a graph that replays it all.

It knows nothing of TensorRT, so it can be tested on any GPU.
"""

import contextlib
import ctypes
import functools
import math
import threading
import weakref
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..errors import EngineError

# ONNX Runtime records its graph in a mode in which any other thread's CUDA call breaks the recording.
# A swap warms one engine while another steers, so they take turns.
ONE_AT_A_TIME = threading.Lock()


class Gpu(msgspec.Struct, frozen=True):
    name: str
    capability: str  # such as "sm89"
    driver: int  # the CUDA version that it supports; 12060 is 12.6


def _runtime() -> Any:
    from cuda.bindings import runtime

    return runtime


def call(name: str, *arguments: object) -> Any:
    """A CUDA runtime function's result. They report failure by their first return value."""
    status, *results = getattr(_runtime(), name)(*arguments)
    if status != _runtime().cudaError_t.cudaSuccess:
        raise EngineError(f"{name} failed with {status.name}")
    return results[0] if results else None


@functools.cache
def find_gpu() -> Gpu | str:
    """The first GPU that CUDA_VISIBLE_DEVICES leaves, or why there is none."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "there is no NVIDIA driver"
    try:
        properties = call("cudaGetDeviceProperties", 0)
        capability = f"sm{properties.major}{properties.minor}"
        return Gpu(properties.name.rstrip(b"\0").decode(), capability, call("cudaDriverGetVersion"))
    except ImportError:
        return "cuda-bindings is not installed"
    except (EngineError, RuntimeError) as problem:
        if "InsufficientDriver" in str(problem):
            return "the driver is older than cuda-bindings; for CUDA 12, pip install 'cuda-bindings<13'"
        return f"CUDA finds no usable GPU ({problem})"


def missing_gpu() -> str:
    found = find_gpu()
    return found if isinstance(found, str) else ""


class _Buffer:
    """Pinned memory on the host, and its twin on the device."""

    def __init__(
        self, shape: tuple[int, ...], dtype: DTypeLike, owner: contextlib.ExitStack
    ) -> None:
        self.size = math.prod(shape) * np.dtype(dtype).itemsize
        self.host = int(call("cudaMallocHost", self.size))
        owner.callback(_runtime().cudaFreeHost, self.host)
        self.device = int(call("cudaMalloc", self.size))
        owner.callback(_runtime().cudaFree, self.device)
        memory = (ctypes.c_ubyte * self.size).from_address(self.host)
        self.array: NDArray[Any] = np.ctypeslib.as_array(memory).view(dtype).reshape(shape)


class CudaStep:
    """uint8 in, float32 out. `record` once; then each `run` is one launch and one wait."""

    def __init__(self, input_shape: tuple[int, ...], output_shape: tuple[int, ...]) -> None:
        self._owner = contextlib.ExitStack()
        weakref.finalize(self, self._owner.close)
        self._stream = call("cudaStreamCreateWithFlags", _runtime().cudaStreamNonBlocking)
        self._owner.callback(_runtime().cudaStreamDestroy, self._stream)
        self._input = _Buffer(input_shape, np.uint8, self._owner)
        self._output = _Buffer(output_shape, np.float32, self._owner)
        self._input.array[...] = 0
        self.stream = int(self._stream)
        self.input_address, self.output_address = self._input.device, self._output.device

    def record(self, enqueue: Callable[[], None]) -> None:
        """`enqueue` puts the work between the two addresses on `stream`, and is called twice."""
        self._whole_step(enqueue)  # a first run may allocate and compile, which a capture forbids
        call("cudaStreamSynchronize", self._stream)
        # Local to this thread, since another may be steering with an older model meanwhile.
        mode = _runtime().cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        call("cudaStreamBeginCapture", self._stream, mode)
        try:
            self._whole_step(enqueue)
        finally:
            graph = call("cudaStreamEndCapture", self._stream)
            self._owner.callback(_runtime().cudaGraphDestroy, graph)
        self._launchable = call("cudaGraphInstantiate", graph, 0)
        self._owner.callback(_runtime().cudaGraphExecDestroy, self._launchable)

    def _whole_step(self, enqueue: Callable[[], None]) -> None:
        kind, given, made = _runtime().cudaMemcpyKind, self._input, self._output
        up, down = kind.cudaMemcpyHostToDevice, kind.cudaMemcpyDeviceToHost
        call("cudaMemcpyAsync", given.device, given.host, given.size, up, self._stream)
        enqueue()
        call("cudaMemcpyAsync", made.host, made.device, made.size, down, self._stream)

    def run(self, values: NDArray[Any]) -> NDArray[Any]:
        self._input.array[...] = values
        with ONE_AT_A_TIME:
            call("cudaGraphLaunch", self._launchable, self._stream)
            call("cudaStreamSynchronize", self._stream)
        return self._output.array.copy()
