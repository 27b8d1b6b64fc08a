"""Where commands go: JSON lines on standard output, or one UDP datagram each."""

import contextlib
import logging
import select
import socket
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

import msgspec

from ...runtime.driver import Clock
from ...runtime.errors import SettingError, SteerlineError

# Another machine reports a closed port only about once a second.
_HEARD_AFTER = 2.0  # s with no refusal

Outlet = Callable[[msgspec.Struct], None]

_log = logging.getLogger(__name__)


def udp_address(url: str) -> tuple[socket.AddressFamily, tuple[Any, ...]]:
    try:
        parts = urlsplit(url)
        if parts.scheme != "udp" or not parts.hostname or not parts.port:
            raise ValueError
        found = socket.getaddrinfo(parts.hostname, parts.port, type=socket.SOCK_DGRAM)
    except (ValueError, OSError):
        raise SettingError(f"{url} is no address. Write it as udp://127.0.0.1:9000.") from None
    family, _, _, _, address = min(found, key=lambda entry: entry[0])  # IPv4, if the name has both
    return family, address


class _Lines:
    """A reader that has stalled loses lines, and does not stop the loop."""

    def __init__(self) -> None:
        if sys.stdout is None:
            raise SettingError("Standard output is closed. Open it, or give --to udp://HOST:PORT.")
        self.lost = self.written = 0

    def __call__(self, message: msgspec.Struct) -> None:
        if select.select([], [sys.stdout], [], 0)[1]:
            sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
            sys.stdout.buffer.flush()
            self.written += 1
        else:
            self.lost += 1


class _Datagrams:
    """A lost command is covered by the last one's expiry, so the loop goes on."""

    def __init__(self, target: str, sender: socket.socket, address: Any, clock: Clock) -> None:
        self._target, self._sender, self._address, self._clock = target, sender, address, clock
        self.problem = ""  # the latest
        self._quiet_since: float | None = None
        self._longest_quiet = 0.0

    def __call__(self, message: msgspec.Struct) -> None:
        now = self._clock()
        if self._quiet_since is None:
            self._quiet_since = now
        self._longest_quiet = max(self._longest_quiet, now - self._quiet_since)
        # Only a connected socket is told of refusals, each in place of sending the next datagram.
        for _ in range(2):
            try:
                self._sender.connect(self._address)  # each time, since the network may come later
                self._sender.send(msgspec.json.encode(message) + b"\n")
                return
            except OSError as problem:
                if not self.problem:
                    _log.warning("Nothing takes commands at %s: %s", self._target, problem.strerror)
                self.problem, self._quiet_since = str(problem.strerror), now

    @property
    def heard(self) -> bool:
        return not self.problem or self._longest_quiet >= _HEARD_AFTER


@contextlib.contextmanager
def open_outlet(target: str, clock: Clock = time.monotonic) -> Iterator[Outlet]:
    """`target` is udp://HOST:PORT, or - for standard output. If nobody listened, it ends in an error."""
    if target == "-":
        yield (lines := _Lines())
        if lines.lost > lines.written:
            raise SteerlineError("Nothing read the commands from standard output. Check the pipe.")
        if lines.lost:
            _log.warning("%d commands were lost, since nothing read standard output", lines.lost)
        return
    family, address = udp_address(target)
    with socket.socket(family, socket.SOCK_DGRAM) as sender:
        sender.setblocking(False)
        yield (datagrams := _Datagrams(target, sender, address, clock))
    if not datagrams.heard:
        raise SteerlineError(
            f"Nothing took the commands at {target}: {datagrams.problem}. "
            "Start the bridge first, and check --to."
        )
