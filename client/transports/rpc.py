"""gRPC, with the same messages as the other transports. Tensors cost more to pack than a small model
does to run, and a stream would add thread hops in Python, so calls are unary and carry MessagePack.
"""

from typing import Any

import grpc
import msgspec

from .. import wire
from .base import Address, RefusedError, authority, time_left

_OPTIONS = (
    ("grpc.enable_http_proxy", 0),  # frames go to the service, whatever $http_proxy says
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.enable_retries", 0),  # a frame sent again is a stale one
    ("grpc.use_local_subchannel_pool", 1),  # or a new channel would inherit the old one's back-off
    ("grpc.http2.bdp_probe", 0),  # its pings would wake both ends again for each frame
)


class GrpcTransport:
    name = "grpc"

    def __init__(self, address: Address, port: int) -> None:
        self._target = authority(address.host, port)
        self._metadata = (("authorization", f"Bearer {address.token}"),) if address.token else None
        self._credentials = None
        if address.encrypted:
            trusted = address.trusted.read_bytes() if address.trusted else None
            self._credentials = grpc.ssl_channel_credentials(trusted)
        self._channel: Any = None
        self._stubs: dict[str, Any] = {}

    def describe(self, expires: float) -> wire.Description:
        body = self._call(wire.DESCRIBE_CALL, b"", expires)
        return msgspec.msgpack.decode(body, type=wire.Description)

    def exchange(self, request: wire.BatchRequest, expires: float) -> wire.BatchReply:
        return wire.decode_reply(self._call(wire.STEER_CALL, wire.encode(request), expires))

    def _call(self, name: str, body: bytes, expires: float) -> bytes:
        if self._channel is None:
            self._open()
        try:
            reply: bytes = self._stubs[name](body, time_left(expires), self._metadata)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                raise TimeoutError("timed out") from None
            if error.code() == grpc.StatusCode.UNAVAILABLE:
                self.close()
                raise ConnectionError(error.details().rpartition("error: ")[2]) from None
            raise RefusedError(error.details()) from None
        return reply

    def _open(self) -> None:
        if self._credentials is None:
            self._channel = grpc.insecure_channel(self._target, _OPTIONS)
        else:
            self._channel = grpc.secure_channel(self._target, self._credentials, _OPTIONS)
        for name in (wire.DESCRIBE_CALL, wire.STEER_CALL):
            self._stubs[name] = self._channel.unary_unary(f"/{wire.GRPC_SERVICE}/{name}")

    def close(self) -> None:
        if self._channel is not None:
            self._channel.close()
            self._channel = None
