"""Claiming the service's ports, before the slow part of starting, so that a mistake shows at once."""

import contextlib
import errno
import ipaddress
import socket
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..client.transports.base import authority
from ..client.transports.local import socket_folder
from ..client.wire import TOKEN_VARIABLE
from ..runtime.errors import ServiceError
from .rpc.server import GrpcServer
from .settings import ServiceSettings

MIN_TOKEN_LENGTH = 16  # beyond loopback


@dataclass(frozen=True)
class Doors:
    url: str
    rest: socket.socket  # bound, and not yet listening
    grpc: GrpcServer
    local: Path


@contextlib.contextmanager
def claim_doors(settings: ServiceSettings, token: str) -> Iterator[Doors]:
    with port_errors(settings.host, settings.port, "--port"):
        family, _, _, _, address = socket.getaddrinfo(
            settings.host, settings.port, type=socket.SOCK_STREAM
        )[0]
    if len(token) < MIN_TOKEN_LENGTH and not ipaddress.ip_address(address[0]).is_loopback:
        raise ServiceError(
            f"--host {settings.host} would let other machines steer. Set {TOKEN_VARIABLE} to a "
            f"secret of at least {MIN_TOKEN_LENGTH} characters, here and in the clients."
        )
    tls = _certificate(settings)
    with _bound(family, str(address[0]), settings.port, "--port") as rest:
        host, port = rest.getsockname()[:2]
        grpc_port = settings.port and port % 65535 + 1
        if settings.grpc_port is not None:
            grpc_port = settings.grpc_port
        if grpc_port == port:
            raise ServiceError("--port and --grpc-port must differ.")
        _bound(family, host, grpc_port, "--grpc-port").close()  # gRPC would not say why it failed
        grpc = GrpcServer(authority(host, grpc_port), token, tls)
        url = f"{'https' if tls else 'http'}://{authority(host, port)}"
        yield Doors(url, rest, grpc, socket_folder() / f"{host}-{port}.sock")


def _bound(family: socket.AddressFamily, host: str, port: int, option: str) -> socket.socket:
    with contextlib.ExitStack() as stack, port_errors(host, port, option):
        bound = stack.enter_context(socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP))
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind((host, port))
        stack.pop_all()
    return bound


def _certificate(settings: ServiceSettings) -> tuple[bytes, bytes] | None:
    key, chain = settings.tls_key, settings.tls_cert
    if not (key or chain):
        return None
    if not (key and chain):
        raise ServiceError("TLS needs both --tls-cert and --tls-key.")
    contents = Path(key).read_bytes(), Path(chain).read_bytes()
    try:
        ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(chain, key, "")
    except ssl.SSLError:
        raise ServiceError(
            f"{chain} and {key} are not a certificate and its own key. Give both as PEM, with no password."
        ) from None
    return contents


@contextlib.contextmanager
def port_errors(host: str, port: int, option: str) -> Iterator[None]:
    try:
        yield
    except OSError as problem:
        if problem.errno == errno.EADDRINUSE:
            cure = f"Stop what is using it, or choose another with {option}."
            raise ServiceError(f"Port {port} is in use. {cure}") from None
        raise ServiceError(
            f"Cannot listen on {host}, port {port}: {problem.strerror}. Check --host and {option}."
        ) from None
