"""The Open Inference Protocol's gRPC messages, from inference.proto.

They live in a pool of their own. Generated stubs would register the package `inference` for the whole
process, where `tritonclient` registers it too.
"""

from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from ...runtime.errors import FrameError
from . import tensors
from .tensors import Tensor

SERVICE = "inference.GRPCInferenceService"
_PARAMETER_FIELDS = {bool: "bool_param", str: "string_param", float: "double_param"}
_CONTENTS = {"UINT8": "uint_contents"}  # the others are named after their type
MAX_TENSORS = 16
MAX_LISTED_VALUES = 250_000  # outside raw contents, each costs a Python object


POOL = descriptor_pool.DescriptorPool()
_COMPILED = resources.files(__package__).joinpath("inference.binpb").read_bytes()
MESSAGES: dict[str, Any] = {
    name.removeprefix("inference."): message
    for name, message in message_factory.GetMessages(
        descriptor_pb2.FileDescriptorSet.FromString(_COMPILED).file, POOL
    ).items()
}


def write_tensors(values: Mapping[str, Tensor], headers: Any, raw: Any) -> None:
    for name, tensor in values.items():
        headers.add(name=name, datatype=tensors.datatype_of(tensor), shape=tensor.shape)
        raw.append(tensors.pack(tensor))


def read_tensors(headers: Sequence[Any], raw: Sequence[bytes]) -> dict[str, Tensor]:
    if len(headers) > MAX_TENSORS or len(raw) not in (0, len(headers)):
        raise FrameError(f"Send up to {MAX_TENSORS} tensors, with raw contents for all or none.")
    values = {}
    for index, header in enumerate(headers):
        described = header.name[:40], header.datatype, header.shape[:5]
        if raw:
            values[header.name] = tensors.unpack(*described, raw[index])
            continue
        field = _CONTENTS.get(header.datatype, f"{header.datatype.lower()}_contents")
        listed = getattr(header.contents, field, ())
        if len(listed) > MAX_LISTED_VALUES:
            raise FrameError(f"Send over {MAX_LISTED_VALUES:,} values in raw_input_contents.")
        values[header.name] = tensors.from_values(*described, listed)
    return values


def write_parameters(values: Mapping[str, bool | str | float], parameters: Any) -> None:
    for name, value in values.items():
        setattr(parameters[name], _PARAMETER_FIELDS[type(value)], value)


def read_parameters(parameters: Any, names: Sequence[str]) -> dict[str, Any]:
    return {
        name: getattr(parameters[name], field)
        for name in names
        if name in parameters and (field := parameters[name].WhichOneof("parameter_choice"))
    }
