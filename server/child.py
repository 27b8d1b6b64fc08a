"""The process that `launched` starts."""

import logging
import os
import signal
import sys
import threading

import msgspec

from ..runtime.errors import SteerlineError
from .launch import Started
from .logs import structured_logs
from .serve import serve
from .settings import ServiceSettings


def _tell_parent(started: Started) -> None:
    print(msgspec.json.encode(started).decode(), flush=True)


def _stop_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the parent's end of the pipe closes
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        settings = msgspec.json.decode(sys.argv[1], type=ServiceSettings)
        with structured_logs(logging.ERROR):
            serve(settings, lambda url: _tell_parent(Started(url=url)))
    except (SteerlineError, OSError) as error:
        _tell_parent(Started(error=str(error)))
