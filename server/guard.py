"""Who may talk to the service."""

import hmac
import ipaddress
import re
from http import HTTPStatus

from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send


def refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)


def _names_loopback(host_header: bytes) -> bool:
    name = re.sub(r":\d+$", "", host_header.decode("latin-1")).strip("[]").lower()
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


class Guard:
    """With a token, every request needs it. Without one, only local programs get in, not web pages."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._credentials = f"Bearer {token}".encode() if token else None
        self._accepted_host: bytes | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = scope["type"] != "lifespan" and self._objection(dict(scope["headers"]))
        await (refused or self._app)(scope, receive, send)

    def _objection(self, headers: dict[bytes, bytes]) -> Response | None:
        if self._credentials is not None:
            if hmac.compare_digest(headers.get(b"authorization", b""), self._credentials):
                return None
            return refusal(
                HTTPStatus.UNAUTHORIZED, "Send the service's token as `Authorization: Bearer …`."
            )
        host = headers.get(b"host", b"")
        # A page can point its own name at 127.0.0.1, but it cannot hide that name.
        if host != self._accepted_host and not _names_loopback(host):
            return refusal(HTTPStatus.FORBIDDEN, "Address the service as localhost or 127.0.0.1.")
        self._accepted_host = host
        if headers.get(b"origin", b"http://" + host) != b"http://" + host:
            return refusal(HTTPStatus.FORBIDDEN, "Requests from other sites' pages are refused.")
        return None
