"""The Open Inference Protocol's gRPC messages: the fields that we use, under their published numbers.

They live in a pool of their own. Generated stubs would register the package `inference` for the whole
process, where `tritonclient` registers it too.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from ...runtime.errors import FrameError
from . import tensors
from .tensors import Tensor

SERVICE = "inference.GRPCInferenceService"
# Each takes CALLRequest and gives CALLResponse.
CALLS = ["ServerLive", "ServerReady", "ServerMetadata"]
CALLS += ["ModelReady", "ModelMetadata", "ModelConfig", "ModelInfer"]
STREAMING_CALL = "ModelStreamInfer"
DATA_TYPES = {"INVALID": 0, "BOOL": 1, "UINT8": 2, "INT64": 9, "FP32": 11, "FP64": 12, "STRING": 13}

# Field name to (number, type). "*" is repeated, "%" a map from string, and "?" one of a choice.
_Fields = dict[str, tuple[int, str]]
_MODEL: _Fields = {"name": (1, "string"), "version": (2, "string")}
_TENSOR: _Fields = {"name": (1, "string"), "datatype": (2, "string"), "shape": (3, "*int64")}
_INFER: _Fields = {
    "model_name": (1, "string"),
    "model_version": (2, "string"),
    "id": (3, "string"),
    "parameters": (4, "%InferParameter"),
}
_MESSAGES: dict[str, _Fields] = {
    "ServerLiveRequest": {},
    "ServerLiveResponse": {"live": (1, "bool")},
    "ServerReadyRequest": {},
    "ServerReadyResponse": {"ready": (1, "bool")},
    "ModelReadyRequest": _MODEL,
    "ModelReadyResponse": {"ready": (1, "bool")},
    "ServerMetadataRequest": {},
    "ServerMetadataResponse": _MODEL | {"extensions": (3, "*string")},
    "TensorMetadata": _TENSOR,
    "ModelMetadataRequest": _MODEL,
    "ModelMetadataResponse": {
        "name": (1, "string"),
        "versions": (2, "*string"),
        "platform": (3, "string"),
        "inputs": (4, "*TensorMetadata"),
        "outputs": (5, "*TensorMetadata"),
    },
    "ModelInput": {
        "name": (1, "string"),
        "data_type": (2, "DataType"),
        "dims": (4, "*int64"),
        "optional": (8, "bool"),
    },
    "ModelOutput": {"name": (1, "string"), "data_type": (2, "DataType"), "dims": (3, "*int64")},
    "ModelParameter": {"string_value": (1, "string")},
    "ModelConfig": {
        "name": (1, "string"),
        "platform": (2, "string"),
        "max_batch_size": (4, "int32"),
        "input": (5, "*ModelInput"),
        "output": (6, "*ModelOutput"),
        "parameters": (14, "%ModelParameter"),
    },
    "ModelConfigRequest": _MODEL,
    "ModelConfigResponse": {"config": (1, "ModelConfig")},
    "InferParameter": {
        "bool_param": (1, "?bool"),
        "int64_param": (2, "?int64"),
        "string_param": (3, "?string"),
        "double_param": (4, "?double"),
        "uint64_param": (5, "?uint64"),
    },
    "InferTensorContents": {
        "int64_contents": (3, "*int64"),
        "uint_contents": (4, "*uint32"),
        "fp32_contents": (6, "*float"),
        "fp64_contents": (7, "*double"),
        "bytes_contents": (8, "*bytes"),
    },
    "InferTensor": _TENSOR | {"contents": (5, "InferTensorContents")},
    "InferRequestedOutputTensor": {"name": (1, "string")},
    "ModelInferRequest": _INFER
    | {
        "inputs": (5, "*InferTensor"),
        "outputs": (6, "*InferRequestedOutputTensor"),
        "raw_input_contents": (7, "*bytes"),
    },
    "ModelInferResponse": _INFER
    | {"outputs": (5, "*InferTensor"), "raw_output_contents": (6, "*bytes")},
    "ModelStreamInferResponse": {
        "error_message": (1, "string"),
        "infer_response": (2, "ModelInferResponse"),
    },
}
_PARAMETER_FIELDS = {bool: "bool_param", str: "string_param", float: "double_param"}
_CONTENTS = {"UINT8": "uint_contents"}  # the others are named after their type
MAX_TENSORS = 16
MAX_LISTED_VALUES = 250_000  # outside raw contents, each costs a Python object


def _describe(message: Any, fields: _Fields) -> None:
    for name, (number, spelling) in fields.items():
        kind = spelling.lstrip("*%?")
        field = message.field.add(name=name, number=number)
        field.label = field.LABEL_REPEATED if spelling[0] in "*%" else field.LABEL_OPTIONAL
        if spelling[0] == "%":
            entry = message.nested_type.add(name=f"{name.title()}Entry")
            entry.options.map_entry = True
            _describe(entry, {"key": (1, "string"), "value": (2, kind)})
            kind = f"{message.name}.{entry.name}"
        elif spelling[0] == "?":
            if not message.oneof_decl:
                message.oneof_decl.add(name="parameter_choice")
            field.oneof_index = 0
        if kind.islower():
            field.type = getattr(field, f"TYPE_{kind.upper()}")
        else:
            field.type = field.TYPE_ENUM if kind == "DataType" else field.TYPE_MESSAGE
            field.type_name = f".inference.{kind}"


def _pool() -> Any:
    file = descriptor_pb2.FileDescriptorProto(
        name="inference.proto", package="inference", syntax="proto3"
    )
    file.enum_type.add(
        name="DataType",
        value=[{"name": f"TYPE_{name}", "number": number} for name, number in DATA_TYPES.items()],
    )
    for name, fields in _MESSAGES.items():
        _describe(file.message_type.add(name=name), fields)
    methods = file.service.add(name=SERVICE.split(".")[1]).method
    for call in (*CALLS, STREAMING_CALL):
        streams = call == STREAMING_CALL
        methods.add(
            name=call,
            input_type=f".inference.{'ModelInfer' if streams else call}Request",
            output_type=f".inference.{call}Response",
            client_streaming=streams,
            server_streaming=streams,
        )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


POOL = _pool()
MESSAGES: dict[str, Any] = {
    name: message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"inference.{name}"))
    for name in _MESSAGES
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
