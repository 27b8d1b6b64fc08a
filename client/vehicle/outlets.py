"""Where commands go: JSON lines on standard output, or one UDP datagram each."""

import contextlib
import select
import socket
import sys
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

import msgspec

from ...runtime.errors import SettingError

Outlet = Callable[[msgspec.Struct], None]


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


def _print_line(message: msgspec.Struct) -> None:
    # A reader that has stalled loses lines, and does not stop the loop.
    if select.select([], [sys.stdout], [], 0)[1]:
        sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
        sys.stdout.buffer.flush()


@contextlib.contextmanager
def open_outlet(target: str) -> Iterator[Outlet]:
    """`target` is udp://HOST:PORT, or - for standard output."""
    if target == "-":
        yield _print_line
        return
    family, address = udp_address(target)
    with socket.socket(family, socket.SOCK_DGRAM) as sender:
        sender.setblocking(False)

        def send(message: msgspec.Struct) -> None:
            with contextlib.suppress(OSError):  # a lost command is covered by the last one's expiry
                sender.sendto(msgspec.json.encode(message) + b"\n", address)

        yield send
