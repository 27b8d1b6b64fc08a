"""Serving a bundle for the occasion, in a process of its own."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

import msgspec

from ..runtime.errors import ServiceError
from .settings import ServiceSettings


class Started(msgspec.Struct):
    """The one line that the child prints."""

    url: str = ""
    error: str = ""


@contextlib.contextmanager
def served(settings: ServiceSettings) -> Iterator[str]:
    """The URL of a warm service, which ends with the block, or with this process."""
    command = [
        sys.executable,
        "-m",
        "steerline.server.child",
        msgspec.json.encode(settings).decode(),
    ]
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
            yield started.url
        finally:
            child.kill()
