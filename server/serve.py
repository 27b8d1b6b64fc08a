"""Running the service in this process."""

import contextlib
import errno
import gc
import ipaddress
import os
import socket
from collections.abc import Callable, Iterator

import uvicorn

from ..client.wire import TOKEN_VARIABLE
from ..runtime.driver import Deployment
from ..runtime.errors import ServiceError
from ..runtime.pilot import Pilot
from .app import create_app
from .guard import Guard
from .settings import ServiceSettings


def serve(settings: ServiceSettings, on_ready: Callable[[str, Deployment], None]) -> None:
    """Serve until SIGINT or SIGTERM. `on_ready` gets the URL, once the engine is warm."""
    token = os.environ.get(TOKEN_VARIABLE)
    with _explained(settings):
        family, _, _, _, address = socket.getaddrinfo(
            settings.host, settings.port, type=socket.SOCK_STREAM
        )[0]
    if not (token or ipaddress.ip_address(address[0]).is_loopback):
        raise ServiceError(
            f"--host {settings.host} would let other machines steer. "
            f"Set {TOKEN_VARIABLE} to a long secret, here and in the clients."
        )
    with socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with _explained(settings):
            listener.bind(address)  # before the slow part, so that a taken port is reported at once
        pilot = Pilot.load(
            settings.bundle,
            channels="rgb",
            engine=settings.engine,
            precision=settings.precision,
            allow_untrained=settings.allow_untrained,
        )
        config = uvicorn.Config(
            Guard(create_app(pilot), token),
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_graceful_shutdown=2,
        )
        config.load()
        gc.freeze()  # a full collection would otherwise walk every module, in the middle of a frame
        with _explained(settings):
            listener.listen()
        host, port = listener.getsockname()[:2]
        on_ready(f"http://{f'[{host}]' if ':' in host else host}:{port}", pilot.deployment)
        uvicorn.Server(config).run([listener])


@contextlib.contextmanager
def _explained(settings: ServiceSettings) -> Iterator[None]:
    try:
        yield
    except OSError as problem:
        if problem.errno == errno.EADDRINUSE:
            message = f"Port {settings.port} is in use. Stop what is using it, or choose another with --port."
        else:
            message = (
                f"Cannot listen on {settings.host}, port {settings.port}: {problem.strerror}. "
                "Check --host and --port."
            )
        raise ServiceError(message) from None
