"""Who may talk to the service."""

import hmac
import ipaddress
import re
from http import HTTPStatus

from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

TOKEN_NEEDED = "Send the service's token as `Authorization: Bearer TOKEN`, or set STEERLINE_TOKEN."
PAGE_REFUSED = "Requests from other sites' pages are refused."
DOCS_ASSETS = "/docs-assets"
# The same for every service. A browser that opens them cannot send a token.
_STATIC_PATHS = ("/", "/docs", "/openapi.json")


def refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)


def token_matches(authorization: bytes, token: str) -> bool:
    return hmac.compare_digest(authorization, f"Bearer {token}".encode())


def _names_loopback(host_header: bytes) -> bool:
    name = re.sub(r":\d+$", "", host_header.decode("latin-1")).strip("[]").lower()
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


class Guard:
    """No other site's page gets in. With a token, every request needs it; without, a local name."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token
        self._accepted_host: bytes | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = scope["type"] != "lifespan" and self._objection(scope)
        await (refused or self._app)(scope, receive, send)

    def _objection(self, scope: Scope) -> Response | None:
        headers = dict(scope["headers"])
        host = headers.get(b"host", b"")
        if not self._token and host != self._accepted_host:
            # A page can point its own name at 127.0.0.1, but it cannot hide that name.
            if not _names_loopback(host):
                return refusal(
                    HTTPStatus.FORBIDDEN, "Address the service as localhost or 127.0.0.1."
                )
            self._accepted_host = host
        if b"origin" in headers and headers[b"origin"].partition(b"://")[2] != host:
            return refusal(HTTPStatus.FORBIDDEN, PAGE_REFUSED)
        if scope["path"] in _STATIC_PATHS or scope["path"].startswith(f"{DOCS_ASSETS}/"):
            return None
        # A page's <img> sends no Origin.
        if headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin"):
            return refusal(HTTPStatus.FORBIDDEN, PAGE_REFUSED)
        if self._token and not token_matches(headers.get(b"authorization", b""), self._token):
            return refusal(HTTPStatus.UNAUTHORIZED, TOKEN_NEEDED)
        return None
