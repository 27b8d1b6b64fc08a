"""Serving a bundle for the occasion, in a process of its own."""

import contextlib
import logging
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from ..runtime.children import calling, child_process
from ..runtime.errors import ServiceError, SteerlineError
from .operations.logs import structured_logs
from .settings import ServiceSettings


class _Started(msgspec.Struct):
    """The one line that the child prints."""

    url: str = ""
    error: str = ""

    def tell(self) -> None:
        print(msgspec.json.encode(self).decode(), flush=True)


@dataclass(frozen=True)
class Launched:
    url: str
    process: "subprocess.Popen[bytes]"


@contextlib.contextmanager
def served(settings: ServiceSettings) -> Iterator[str]:
    """The URL of a warm service, which ends with the block, or with this process."""
    with launched(settings) as service:
        yield service.url


@contextlib.contextmanager
def launched(settings: ServiceSettings) -> Iterator[Launched]:
    command = calling(f"{__name__}:_serve", msgspec.json.encode(settings).decode())
    with child_process(command, stdout=subprocess.PIPE) as child:
        if not (line := child.stdout and child.stdout.readline()):
            raise ServiceError(f"The service stopped while starting, with status {child.wait()}.")
        started = msgspec.json.decode(line, type=_Started)
        if started.error:
            raise ServiceError(started.error)
        yield Launched(started.url, child)


def _serve(encoded: str) -> None:
    from .serve import serve  # FastAPI and gRPC, which the parent can do without

    try:
        with structured_logs(logging.ERROR):
            serve(
                msgspec.json.decode(encoded, type=ServiceSettings), lambda url: _Started(url).tell()
            )
    except (SteerlineError, OSError) as error:
        _Started(error=str(error)).tell()
