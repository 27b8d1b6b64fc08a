"""The gRPC server: `connect`'s calls and the Open Inference Protocol, with health and reflection."""

import contextlib
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from ...client import wire
from ..open_inference import grpc_schema as schema
from ..open_inference import rpc as open_inference
from ..operations.guard import PAGE_REFUSED, TOKEN_NEEDED, token_matches
from ..scheduling.core import Core

MAX_CONNECTIONS = 32
CALLS_PER_CONNECTION = 8
_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or a second service would silently share the port
    ("grpc.max_receive_message_length", wire.MAX_MESSAGE_BYTES),
    ("grpc.max_allowed_incoming_connections", MAX_CONNECTIONS),
    ("grpc.max_concurrent_streams", CALLS_PER_CONNECTION),
    ("grpc.server_handshake_timeout_ms", 10_000),
    ("grpc.max_connection_idle_ms", 60_000),
)


def _steering_handlers(core: Core, warmer: ThreadPoolExecutor) -> dict[str, Any]:
    def keep_warm(waits: Iterator[float]) -> None:
        for wait in waits:
            time.sleep(wait)

    def steer(data: bytes, context: Any) -> bytes:
        request = wire.decode_request(data)
        job = core.admit_batch(request, "grpc")
        reply = wire.encode(core.answer(job, request.pixels()))
        if job.paced:  # gRPC picks the thread for each call, so another has to do the warming
            context.add_callback(lambda: warmer.submit(keep_warm, core.waits(job)))
        return reply

    return {
        wire.DESCRIBE_CALL: open_inference.unary(lambda *_: wire.encode(core.model.description)),
        wire.STEER_CALL: open_inference.unary(steer),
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
            [
                grpc.method_handlers_generic_handler(
                    wire.GRPC_SERVICE, _steering_handlers(core, ThreadPoolExecutor(1, "warm-up"))
                ),
                grpc.method_handlers_generic_handler(schema.SERVICE, open_inference.handlers(core)),
            ]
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
