"""Serving a bundle for the occasion, in a process of its own."""

import contextlib
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from ..runtime.children import module_command
from ..runtime.errors import ServiceError
from .settings import ServiceSettings

_LAST_WORDS = 8.0  # s to finish its requests and its recording


class Started(msgspec.Struct):
    """The one line that the child prints."""

    url: str = ""
    error: str = ""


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
    command = module_command(f"{__package__}.child", msgspec.json.encode(settings).decode())
    # Its own session, so that Ctrl-C reaches only us.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ) as child:
        assert child.stdout is not None
        try:
            line = child.stdout.readline()
            if not line:
                raise ServiceError(
                    f"The service stopped while starting, with status {child.wait()}."
                )
            started = msgspec.json.decode(line, type=Started)
            if started.error:
                raise ServiceError(started.error)
            yield Launched(started.url, child)
        finally:
            child.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_LAST_WORDS)
            child.kill()
