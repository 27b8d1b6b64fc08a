"""The car's speed: a constant, or the newest reading from UDP or standard input."""

import contextlib
import ipaddress
import math
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator

import msgspec

from ...runtime.driver import Clock
from ...runtime.errors import MALFORMED, SourceError
from ...runtime.limits import MAX_SPEED, STANDING_SPEED
from .outlets import udp_address

MAX_SPEED_AGE = 0.25  # s
FIRST_READING_TIMEOUT = 5.0  # s
_MAX_READING_BYTES = 1024

Speed = Callable[[], float | None]  # m/s, or None while it is stale


class _Reading(msgspec.Struct):
    speed: float


def parse_speed(text: bytes) -> float | None:
    """From `8.3` or `{"speed": 8.3}`; None for anything else."""
    try:
        braced = text.lstrip().startswith(b"{")
        speed = msgspec.json.decode(text, type=_Reading).speed if braced else float(text)
    except (ValueError, *MALFORMED):
        return None
    return speed if abs(speed) <= MAX_SPEED else None


class LiveSpeed:
    def __init__(self, clock: Clock = time.monotonic) -> None:
        self._clock = clock
        self._newest = (0.0, -math.inf)
        self.heard = threading.Event()

    def follow(self, readings: Iterable[bytes]) -> None:
        with contextlib.suppress(OSError):  # closed: the speed goes stale
            for reading in readings:
                if (speed := parse_speed(reading)) is not None:
                    self._newest = speed, self._clock()
                    self.heard.set()

    def __call__(self) -> float | None:
        speed, heard_at = self._newest
        return speed if self._clock() - heard_at <= MAX_SPEED_AGE else None


@contextlib.contextmanager
def open_speed(source: str) -> Iterator[Speed]:
    """`source` is a number in m/s, udp://127.0.0.1:PORT, or - for standard input."""
    if source != "-" and not source.startswith("udp://"):
        constant = parse_speed(source.encode(errors="replace"))
        if constant is None or constant <= STANDING_SPEED:
            # Zero would say that the car stands, which turns off the limits and the frozen check.
            raise SourceError(
                f"--speed-from {source} is no speed. Give metres a second, from 0.1 to "
                f"{MAX_SPEED:g}; udp://127.0.0.1:PORT; or - for standard input."
            )
        yield lambda: constant
        return
    with contextlib.ExitStack() as stack:
        if source == "-":
            if sys.stdin is None:
                raise SourceError("Standard input is closed. Send the speed there, or by UDP.")
            # Unbuffered: Python cannot exit while a thread holds a buffered file's lock.
            lines = open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)  # noqa: SIM115
            readings = iter(lambda: lines.readline(_MAX_READING_BYTES), b"")
        else:
            listener = stack.enter_context(_listen(source))
            readings = iter(lambda: listener.recv(_MAX_READING_BYTES) or b" ", b"")
        speed = LiveSpeed()
        threading.Thread(target=speed.follow, args=[readings], daemon=True).start()
        if not speed.heard.wait(FIRST_READING_TIMEOUT):
            raise SourceError(
                f"No speed came from {source} in {FIRST_READING_TIMEOUT:g} s. Send metres a second, "
                'as 8.3 or {"speed": 8.3}, at least 10 times a second.'
            )
        yield speed


def _listen(source: str) -> socket.socket:
    family, address = udp_address(source)
    if not ipaddress.ip_address(address[0]).is_loopback:
        raise SourceError(
            f"{source} would let other machines set the speed. Use udp://127.0.0.1:PORT."
        )
    listener = socket.socket(family, socket.SOCK_DGRAM)
    try:
        listener.bind(address)
    except OSError as problem:
        listener.close()
        raise SourceError(f"Cannot listen on {source}: {problem.strerror}.") from None
    return listener
