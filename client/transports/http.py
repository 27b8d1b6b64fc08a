"""REST over one kept-alive HTTP/1.1 connection, with a deadline on the whole exchange.

General clients time out per read, not per request, and cost more than a small model's inference.
"""

import socket
import ssl
from http import HTTPStatus

import httptools
import msgspec

from .. import wire
from .base import Address, RefusedError, authority, time_left


class _Reply:
    """Filled in by httptools."""

    def __init__(self) -> None:
        self.body = bytearray()
        self.complete = False

    def on_body(self, chunk: bytes) -> None:
        self.body += chunk

    def on_message_complete(self) -> None:
        self.complete = True


class RestTransport:
    name = "rest"

    def __init__(self, address: Address) -> None:
        self._host, self._peer = address.host, (address.host, address.port)
        self._headers = f"Host: {authority(*self._peer)}\r\nContent-Type: {wire.MSGPACK}\r\n"
        if address.token:
            self._headers += f"Authorization: Bearer {address.token}\r\n"
        self._tls = (
            ssl.create_default_context(cafile=address.trusted) if address.encrypted else None
        )
        self._socket: socket.socket | None = None

    def describe(self, expires: float) -> wire.Description:
        body = self.request("GET", wire.MODEL_PATH, b"", expires)
        return msgspec.json.decode(body, type=wire.Description)

    def exchange(self, request: wire.BatchRequest, expires: float) -> wire.BatchReply:
        body = wire.encode(request)
        return wire.decode_reply(self.request("POST", wire.BATCH_PATH, body, expires))

    def request(self, method: str, path: str, body: bytes, expires: float) -> bytearray:
        head = f"{method} {path} HTTP/1.1\r\n{self._headers}Content-Length: {len(body)}\r\n\r\n"
        message = head.encode() + body
        if self._socket is not None:
            try:
                return self._round_trip(message, expires)
            except (ConnectionError, ssl.SSLError):
                pass  # the service closes idle connections, so try once on a new one
        return self._round_trip(message, expires)

    def _round_trip(self, message: bytes, expires: float) -> bytearray:
        reply, received = _Reply(), 0
        parser = httptools.HttpResponseParser(reply)
        try:
            connection = self._socket or self._connect(expires)
            connection.settimeout(time_left(expires))
            connection.sendall(message)
            while not reply.complete:
                connection.settimeout(time_left(expires))
                chunk = connection.recv(65536)
                received += len(chunk)
                if not chunk or received > wire.MAX_MESSAGE_BYTES:
                    raise ConnectionError("the reply was cut off")
                parser.feed_data(chunk)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            reply.complete = False
            raise OSError("the reply is not HTTP") from None
        finally:
            if not reply.complete:
                self.close()
        if parser.get_status_code() != HTTPStatus.OK:
            raise RefusedError(msgspec.json.decode(reply.body, type=wire.Refusal).error)
        return reply.body

    def _connect(self, expires: float) -> socket.socket:
        self._socket = socket.create_connection(self._peer, time_left(expires))
        self._peer = self._socket.getpeername()[:2]  # looking a name up again has no deadline
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls is not None:
            self._socket.settimeout(time_left(expires))
            self._socket = self._tls.wrap_socket(self._socket, server_hostname=self._host)
        return self._socket

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None
