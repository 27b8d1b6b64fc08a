"""One kept-alive HTTP/1.1 connection with a deadline on the whole exchange.

General clients time out per read, not per request, and cost more than a small model's inference.
"""

import socket
import time
from urllib.parse import urlsplit

import httptools

from ..runtime.errors import ServiceError

_MAX_REPLY_BYTES = 1 << 24


class _Reply:
    """Filled in by httptools."""

    def __init__(self) -> None:
        self.body = bytearray()
        self.complete = False

    def on_body(self, chunk: bytes) -> None:
        self.body += chunk

    def on_message_complete(self) -> None:
        self.complete = True


class HttpConnection:
    def __init__(self, url: str, token: str | None) -> None:
        try:
            parts = urlsplit(url)
            if (
                parts.scheme != "http"
                or not parts.hostname
                or parts.path.strip("/")
                or parts.username
            ):
                raise ValueError
            self._address = (parts.hostname, parts.port or 80)
        except ValueError:
            raise ServiceError(
                f"{url!r} is no service's address. Write it as http://127.0.0.1:8000."
            ) from None
        if token and not (token.isascii() and token.isprintable()):
            raise ServiceError("The token must be printable ASCII, on one line.")
        self._headers = f"Host: {parts.netloc}\r\n" + (
            f"Authorization: Bearer {token}\r\n" if token else ""
        )
        self._socket: socket.socket | None = None

    def request(
        self, method: str, path: str, timeout: float, body: bytes = b"", content_type: str = ""
    ) -> tuple[int, bytearray]:
        """The status and the body. Raises OSError, and then no later call sees this one's reply."""
        head = f"{method} {path} HTTP/1.1\r\n{self._headers}Content-Length: {len(body)}\r\n"
        if content_type:
            head += f"Content-Type: {content_type}\r\n"
        message = f"{head}\r\n".encode() + body
        expires = time.monotonic() + timeout
        if self._socket is not None:
            try:
                return self._exchange(message, expires)
            except ConnectionError:
                pass  # the service closes idle connections, so try once on a new one
        return self._exchange(message, expires)

    def _exchange(self, message: bytes, expires: float) -> tuple[int, bytearray]:
        reply = _Reply()
        parser = httptools.HttpResponseParser(reply)
        try:
            if self._socket is None:
                self._socket = socket.create_connection(self._address, _time_left(expires))
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._socket.settimeout(_time_left(expires))
            self._socket.sendall(message)
            while not reply.complete:
                self._socket.settimeout(_time_left(expires))
                chunk = self._socket.recv(65536)
                if not chunk or len(reply.body) > _MAX_REPLY_BYTES:
                    raise ConnectionError("the reply was cut off")
                parser.feed_data(chunk)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            raise OSError("the reply is not HTTP") from None
        finally:
            if not reply.complete:
                self.close()
        return parser.get_status_code(), reply.body

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None


def _time_left(expires: float) -> float:
    left = expires - time.monotonic()
    if left <= 0:
        raise TimeoutError("timed out")
    return left
