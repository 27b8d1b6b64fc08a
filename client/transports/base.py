"""The Transport contract, and where a service is."""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from ...runtime.errors import ServiceError
from ..wire import TOKEN_VARIABLE, BatchReply, BatchRequest, Description

_DEFAULT_PORTS = {"http": 80, "https": 443, "grpc": 8001, "grpcs": 8001}


class Transport(Protocol):
    """`expires` is on `time.monotonic`. After an OSError, no later call sees that call's reply."""

    name: str

    def describe(self, expires: float) -> Description: ...

    def exchange(self, request: BatchRequest, expires: float) -> BatchReply: ...

    def close(self) -> None: ...


class RefusedError(ServiceError):
    """The service answered, and said no."""


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int
    token: str
    trusted: Path | None  # certificates to check the service's against, in place of the system's

    @classmethod
    def parse(cls, url: str, token: str | None = None, trusted: Path | None = None) -> "Address":
        token = token or os.environ.get(TOKEN_VARIABLE, "")
        if not (token.isascii() and token.isprintable()):
            raise ServiceError("The token must be printable ASCII, on one line.")
        try:
            parts = urlsplit(url)
            if not parts.hostname or parts.path.strip("/") or parts.username:
                raise ValueError
            default_port = _DEFAULT_PORTS[parts.scheme]
            address = cls(parts.scheme, parts.hostname, parts.port or default_port, token, trusted)
        except (KeyError, ValueError):
            raise ServiceError(
                f"{url!r} is no service's address. Write it as http://127.0.0.1:8000, or with "
                "https://, grpc:// or grpcs://."
            ) from None
        if trusted is not None and not address.encrypted:
            raise ServiceError(f"{url} is not encrypted. Write {parts.scheme}s:// to use TLS.")
        if trusted is not None and not trusted.is_file():
            raise ServiceError(f"{trusted} is not a file. Name the authority's PEM certificate.")
        return address

    @property
    def encrypted(self) -> bool:
        return self.scheme.endswith("s")


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def time_left(expires: float) -> float:
    left = expires - time.monotonic()
    if left <= 0:
        raise TimeoutError("timed out")
    return left
