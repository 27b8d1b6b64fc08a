"""The protocol over gRPC, with health and reflection."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import msgspec
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from ...client import grpc_schema as schema
from ...client import wire
from ...runtime.errors import EngineError, FrameError
from ..core import BusyError, Core
from ..guard import PAGE_REFUSED, TOKEN_NEEDED, token_matches
from . import model

MAX_CONNECTIONS = 32
CALLS_PER_CONNECTION = 8
_READ_AHEAD = 8  # requests of one stream, among which the newest can win
_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or a second service would silently share the port
    ("grpc.max_receive_message_length", wire.MAX_MESSAGE_BYTES),
    ("grpc.max_allowed_incoming_connections", MAX_CONNECTIONS),
    ("grpc.max_concurrent_streams", CALLS_PER_CONNECTION),
    ("grpc.server_handshake_timeout_ms", 10_000),
    ("grpc.max_connection_idle_ms", 60_000),
)
_CODES = (
    (model.UnknownModelError, grpc.StatusCode.NOT_FOUND),
    (model.FaultError, grpc.StatusCode.FAILED_PRECONDITION),
    (BusyError, grpc.StatusCode.RESOURCE_EXHAUSTED),
    (EngineError, grpc.StatusCode.INTERNAL),
    (Exception, grpc.StatusCode.INVALID_ARGUMENT),
)
_REFUSALS = (FrameError, BusyError, EngineError, msgspec.ValidationError, DecodeError)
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


def _handlers(core: Core) -> dict[str, Any]:
    def unary(answer: Callable[[bytes], Any]) -> Any:
        def handle(data: bytes, context: Any) -> Any:
            try:
                return answer(data).SerializeToString()
            except _REFUSALS as error:
                code = next(code for kind, code in _CODES if isinstance(error, kind))
                context.abort(code, str(error))

        return grpc.unary_unary_rpc_method_handler(handle)

    def describing(call: str, fields: Callable[[], dict[str, Any]]) -> Any:
        def answer(data: bytes) -> Any:
            request = schema.MESSAGES[f"{call}Request"].FromString(data)
            if call.startswith("Model"):
                model.check_model(request.name, request.version)
            return schema.MESSAGES[f"{call}Response"](**fields())

        return unary(answer)

    descriptions: dict[str, Callable[[], dict[str, Any]]] = {
        "ServerLive": lambda: {"live": True},
        "ServerReady": lambda: {"ready": True},
        "ModelReady": lambda: {"ready": True},
        "ServerMetadata": model.server_metadata,
        "ModelMetadata": model.model_metadata,
        "ModelConfig": lambda: {"config": model.model_config(core)},
    }
    return {call: describing(call, fields) for call, fields in descriptions.items()} | {
        "ModelInfer": unary(lambda data: _respond(*admit(core, data))),
        schema.STREAMING_CALL: grpc.stream_stream_rpc_method_handler(
            lambda requests, _: stream_infer(core, requests)
        ),
    }


class _Guard(grpc.ServerInterceptor):  # type: ignore[misc]
    """Refuses a call on its metadata, before any message is read."""

    def __init__(self, token: str) -> None:
        self._token = token

    def intercept_service(self, proceed: Callable[[Any], Any], call: Any) -> Any:
        metadata = dict(call.invocation_metadata)
        if "origin" in metadata:
            refusal = grpc.StatusCode.PERMISSION_DENIED, PAGE_REFUSED
        elif self._token and not token_matches(
            metadata.get("authorization", "").encode(), self._token
        ):
            refusal = grpc.StatusCode.UNAUTHENTICATED, TOKEN_NEEDED
        else:
            return proceed(call)
        return grpc.stream_stream_rpc_method_handler(lambda _, context: context.abort(*refusal))


class GrpcServer:
    """Holds its port from the start, and answers while `serving`."""

    def __init__(self, address: str, token: str, tls: tuple[bytes, bytes] | None) -> None:
        """`tls` is a private key and a certificate chain. Raises RuntimeError if it cannot listen."""
        # A thread for every call that the limits allow, so that none waits behind a stalled one.
        threads = ThreadPoolExecutor(MAX_CONNECTIONS * CALLS_PER_CONNECTION, "grpc")
        self._server = grpc.server(threads, interceptors=[_Guard(token)], options=_OPTIONS)
        if tls is None:
            self.port: int = self._server.add_insecure_port(address)
        else:
            self.port = self._server.add_secure_port(address, grpc.ssl_server_credentials([tls]))

    @contextlib.contextmanager
    def serving(self, core: Core, grace: float) -> Iterator[None]:
        server, checks = self._server, health.HealthServicer()
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(schema.SERVICE, _handlers(core))]
        )
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        checks.set(schema.SERVICE, health_pb2.HealthCheckResponse.SERVING)
        for module in (health_pb2, reflection_pb2):
            schema.POOL.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
        names = (schema.SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, server, schema.POOL)
        server.start()
        try:
            yield
        finally:
            checks.enter_graceful_shutdown()
            server.stop(grace).wait()
