"""Processes of our own. They end with us, and import nothing from the user's folder."""

import contextlib
import os
import pkgutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

# `-m` and `-c` put the working folder first on the path, where a random.py would replace Python's.
SAFE_PATH_CODE = "import sys; sys.path[:] = filter(None, sys.path)"
# The same for libraries that write their own command line. Python heeds it from 3.11.
SAFE_PATH_ENVIRONMENT = {"PYTHONSAFEPATH": "1"}
_LAST_WORDS = 8.0  # s to finish its requests and its recording


def calling(function: str, *arguments: str) -> list[str]:
    """The command that calls `module:name` with those arguments."""
    code = (
        f"{SAFE_PATH_CODE}; from {__name__} import call_for_parent; call_for_parent(*sys.argv[1:])"
    )
    return [sys.executable, "-c", code, function, *arguments]


def call_for_parent(function: str, *arguments: str) -> None:
    def stop_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # returns when the parent's end of the pipe closes
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_with_parent, daemon=True).start()
    pkgutil.resolve_name(function)(*arguments)


@contextlib.contextmanager
def child_process(
    command: Sequence[str | Path], **settings: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    """It must stop when its standard input closes, which happens however we end."""
    # Its own session, so that Ctrl-C reaches only us.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, start_new_session=True, **settings
    ) as child:
        try:
            yield child
        finally:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.communicate(timeout=_LAST_WORDS)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
