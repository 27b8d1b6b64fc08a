"""What one HTTP peer may cost. Uvicorn itself bounds neither a request's head nor its time."""

import asyncio
from http import HTTPStatus
from typing import Any

from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ...client.wire import MAX_MESSAGE_BYTES

MAX_CONNECTIONS = 128
MAX_HEAD_BYTES = 64 << 10
MAX_PIPELINED = 16
REQUEST_SECONDS = 10.0  # from a connection's opening, or a request's first byte, to its last


class BoundedProtocol(HttpToolsProtocol):
    _head_bytes = 0
    _in_head = True
    _too_slow: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        if len(self.connections) > MAX_CONNECTIONS:
            transport.abort()
        self._start_clock()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_clock()
        super().connection_lost(exc)

    def data_received(self, data: Any) -> None:  # its type differs between versions of Uvicorn
        if self._in_head:
            self._head_bytes += len(data)
        self._unfinished = True
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES or len(self.pipeline) > MAX_PIPELINED:
            self.send_400_response("The request's head is too long, or too many are pipelined.")
        elif self._unfinished:  # most requests come in one piece, and need no timer
            self._start_clock()

    def on_message_begin(self) -> None:
        self._unfinished = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._in_head, self._head_bytes = False, 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        self._in_head = True  # a chunked body can be followed by more headers
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._in_head, self._unfinished = True, False
        self._stop_clock()
        super().on_message_complete()

    def _start_clock(self) -> None:
        if self._too_slow is None:
            self._too_slow = self.loop.call_later(REQUEST_SECONDS, self.transport.abort)

    def _stop_clock(self) -> None:
        if self._too_slow is not None:
            self._too_slow.cancel()
            self._too_slow = None


async def read_body(scope: Scope, receive: Receive) -> bytes:
    headers = dict(scope["headers"])
    if headers.get(b"content-encoding", b"identity") != b"identity":
        raise HTTPException(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send the body uncompressed.")
    chunks, size, more = [], 0, True
    declared = int(headers.get(b"content-length", 0))
    while more and max(declared, size) <= MAX_MESSAGE_BYTES:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise HTTPException(HTTPStatus.BAD_REQUEST, "The body was cut off.")
        chunks.append(message.get("body", b""))
        size, more = size + len(chunks[-1]), message.get("more_body", False)
    if max(declared, size) > MAX_MESSAGE_BYTES:
        raise HTTPException(
            413, f"The body may have at most {MAX_MESSAGE_BYTES:,} bytes. Send less at once."
        )
    return b"".join(chunks)
