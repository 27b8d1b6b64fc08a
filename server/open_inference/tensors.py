"""Tensors as the Open Inference Protocol packs them, over HTTP and gRPC alike."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...client.wire import MAX_BATCH
from ...runtime.errors import FrameError

Tensor = NDArray[Any]  # text is an array of str objects

TEXT = "BYTES"
DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(np.bool_),
    "UINT8": np.dtype(np.uint8),
    "INT64": np.dtype("<i8"),
    "FP32": np.dtype("<f4"),
    "FP64": np.dtype("<f8"),
    TEXT: np.dtype(object),
}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_LENGTH = struct.Struct("<I")
_MAX_SIDE = 65535


def datatype_of(tensor: Tensor) -> str:
    return _NAMES[tensor.dtype]


def pack(tensor: Tensor) -> bytes:
    if tensor.dtype != object:
        return tensor.tobytes()
    return b"".join(_LENGTH.pack(len(text)) + text for text in map(str.encode, tensor.flat))


def unpack(name: str, datatype: str, shape: Sequence[int], data: bytes | memoryview) -> Tensor:
    count = _count(name, datatype, shape)
    if datatype == TEXT:
        return from_values(name, datatype, shape, _texts(name, data, count))
    if len(data) != count * DTYPES[datatype].itemsize:
        raise FrameError(
            f"{name} has {len(data):,} bytes, and {datatype} {list(shape)} needs "
            f"{count * DTYPES[datatype].itemsize:,}."
        )
    return np.frombuffer(data, DTYPES[datatype]).reshape(shape)


def from_values(name: str, datatype: str, shape: Sequence[int], values: Sequence[Any]) -> Tensor:
    """From numbers or texts one by one, flat or nested."""
    count = _count(name, datatype, shape)
    flat = list(values)
    for _ in shape[1:]:
        if flat and all(isinstance(row, list) for row in flat):
            flat = [value for row in flat for value in row]
    if len(flat) != count:
        raise FrameError(f"{name} has {len(flat):,} values, and {list(shape)} needs {count:,}.")
    kinds = {str, bytes} if datatype == TEXT else {int, float} if "FP" in datatype else {int}
    try:
        if not set(map(type, flat)) <= kinds:
            raise ValueError
        if datatype == "UINT8":
            return np.frombuffer(bytes(flat), np.uint8).reshape(shape)
        flat = [value.decode() if isinstance(value, bytes) else value for value in flat]
        with np.errstate(over="ignore"):
            return np.array(flat, DTYPES[datatype]).reshape(shape)
    except (ValueError, OverflowError):
        raise FrameError(f"{name} holds a value that is not {datatype}.") from None


def _count(name: str, datatype: str, shape: Sequence[int]) -> int:
    if datatype not in DTYPES:
        raise FrameError(f"{name} is {datatype[:20]!r}. The types are {', '.join(DTYPES)}.")
    if not (0 < len(shape) <= 4 and all(0 < side <= _MAX_SIDE for side in shape)):
        raise FrameError(f"{name} needs 1 to 4 dimensions, each from 1 to {_MAX_SIDE}.")
    if datatype != "UINT8" and name == "image":
        raise FrameError("image must be UINT8: raw pixels, which the model normalises itself.")
    if datatype != "UINT8" and math.prod(shape) > MAX_BATCH:
        raise FrameError(f"{name} may have one value for each of up to {MAX_BATCH} frames.")
    return math.prod(shape)


def _texts(name: str, data: bytes | memoryview, count: int) -> list[bytes]:
    texts, end = list[bytes](), 0
    while len(texts) < count and end + _LENGTH.size <= len(data):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(data, end)[0]
        texts.append(bytes(data[start:end]))
    if end != len(data):
        raise FrameError(f"{name} is not {count} texts, each after its 4-byte length.")
    return texts
