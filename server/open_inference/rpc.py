"""The protocol over gRPC."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any

import grpc
import msgspec
from google.protobuf.message import DecodeError

from ...client import wire
from ...runtime.errors import MALFORMED, EngineError, FrameError
from ..scheduling.core import BusyError, Core
from . import grpc_schema as schema
from . import model

_READ_AHEAD = 8  # requests of one stream, among which the newest can win
_CODES = (
    (model.UnknownModelError, grpc.StatusCode.NOT_FOUND),
    (model.FaultError, grpc.StatusCode.FAILED_PRECONDITION),
    (BusyError, grpc.StatusCode.RESOURCE_EXHAUSTED),
    (EngineError, grpc.StatusCode.INTERNAL),
    (Exception, grpc.StatusCode.INVALID_ARGUMENT),
)
_REFUSALS = (FrameError, BusyError, EngineError, DecodeError, *MALFORMED)
_INFER_RESPONSE = schema.MESSAGES["ModelInferResponse"]
_Admitted = tuple[str, model.Inference | Exception]  # with the request's id


def admit(core: Core, data: bytes) -> _Admitted:
    request = schema.MESSAGES["ModelInferRequest"]()
    try:
        request.ParseFromString(data)
        model.check_model(request.model_name, request.model_version)
        said = schema.read_parameters(request.parameters, model.Parameters.__struct_fields__)
        inputs = schema.read_tensors(request.inputs, request.raw_input_contents)
        outputs = [each.name for each in request.outputs[: schema.MAX_TENSORS]]
        parameters = msgspec.convert(said, model.Parameters)
        return request.id, model.admit(core, inputs, outputs, parameters, "grpc")
    except _REFUSALS as error:
        return request.id, error


def _respond(request_id: str, inference: model.Inference | Exception) -> Any:
    if isinstance(inference, Exception):
        raise inference
    outputs, parameters = inference.run()
    response = _INFER_RESPONSE(
        model_name=wire.MODEL_NAME, model_version=model.VERSION, id=request_id
    )
    schema.write_tensors(outputs, response.outputs, response.raw_output_contents)
    schema.write_parameters(parameters, response.parameters)
    return response


def stream_infer(core: Core, requests: Iterator[bytes]) -> Iterator[bytes]:
    """A reader admits requests as they come, so that a frame can overtake those before it."""
    admitted: queue.Queue[_Admitted | None] = queue.Queue(_READ_AHEAD)

    def read() -> None:
        try:
            with contextlib.suppress(grpc.RpcError):  # the client has gone
                for data in requests:
                    admitted.put(admit(core, data))
        finally:
            admitted.put(None)

    threading.Thread(target=read, daemon=True).start()
    waiting = iter(admitted.get, None)
    try:
        for request_id, inference in waiting:
            try:
                response, error = _respond(request_id, inference), ""
            except _REFUSALS as problem:
                response, error = _INFER_RESPONSE(id=request_id), str(problem)
            reply = schema.MESSAGES["ModelStreamInferResponse"](
                error_message=error, infer_response=response
            )
            yield reply.SerializeToString()
    finally:
        for _ in waiting:  # or a cancelled call's reader would wait for room for ever
            pass


def unary(answer: Callable[[bytes, Any], bytes]) -> Any:
    """A call's handler, which turns our refusals into gRPC's."""

    def handle(data: bytes, context: Any) -> Any:
        try:
            return answer(data, context)
        except _REFUSALS as error:
            code = next(code for kind, code in _CODES if isinstance(error, kind))
            context.abort(code, str(error))

    return grpc.unary_unary_rpc_method_handler(handle)


def handlers(core: Core) -> dict[str, Any]:
    def describing(call: str, fields: Callable[[], dict[str, Any]]) -> Any:
        method = schema.POOL.FindMethodByName(f"{schema.SERVICE}.{call}")

        def answer(data: bytes, context: Any) -> Any:
            request = schema.MESSAGES[method.input_type.name].FromString(data)
            if call.startswith("Model"):
                model.check_model(request.name, request.version)
            return schema.MESSAGES[method.output_type.name](**fields()).SerializeToString()

        return unary(answer)

    descriptions: dict[str, Callable[[], dict[str, Any]]] = {
        "ServerLive": lambda: {"live": True},
        "ServerReady": lambda: {"ready": True},
        "ModelReady": lambda: {"ready": True},
        "ServerMetadata": model.server_metadata,
        "ModelMetadata": lambda: model.model_metadata(core),
        "ModelConfig": lambda: {"config": model.model_config(core)},
    }
    return {call: describing(call, fields) for call, fields in descriptions.items()} | {
        "ModelInfer": unary(lambda data, _: _respond(*admit(core, data)).SerializeToString()),
        "ModelStreamInfer": grpc.stream_stream_rpc_method_handler(
            lambda requests, _: stream_infer(core, requests)
        ),
    }
