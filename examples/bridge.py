"""From `steerline pilot`'s datagrams to a drive-by-wire interface. It needs only Python.

    python examples/bridge.py 9000

Replace `PrintedCar` with your own. As it stands, Enter is the driver's button.
"""

import json
import math
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

LONGEST_VALIDITY = 1.0  # s; an order that claims more is on another machine's clock
POLL = 0.02  # s between looks at the button while nothing comes


class Car(Protocol):
    def set_steering_wheel(self, angle: float) -> None:
        """In radians, positive left."""

    def disengage(self, reason: str) -> None:
        """Release the wheel, and alert the driver."""

    def engage_pressed(self) -> bool:
        """Whether the driver has pressed the button since the last call."""


class Order(NamedTuple):
    angle: float | None  # None: the driver must take over
    reason: str
    expires_at: float


def parse(datagram: bytes) -> Order | None:
    """None for anything that is no order."""
    try:
        fields = json.loads(datagram)
        angle = None if fields["take_over"] else float(fields["steering_wheel_angle"])
        order = Order(angle, str(fields["reason"]), float(fields["expires_at"]))
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        return None
    return order if math.isfinite((order.angle or 0) + order.expires_at) else None


class Bridge:
    """It engages only on the driver's button, and never again by itself."""

    def __init__(self, car: Car) -> None:
        self.car, self.engaged = car, False
        self.order = Order(None, "no order has come", 0.0)

    def step(self, datagram: bytes, now: float) -> None:
        self._check(now)  # before the new order, which must not hide that the last one ran out
        self.order = parse(datagram) or self.order
        self.engaged |= self.car.engage_pressed()
        self._check(now)
        if self.engaged and self.order.angle is not None:
            self.car.set_steering_wheel(self.order.angle)

    def _check(self, now: float) -> None:
        if self.order.angle is None:
            self.disengage(self.order.reason)
        elif not now < self.order.expires_at < now + LONGEST_VALIDITY:
            self.disengage("no fresh order has come")  # a killed pilot sends nothing

    def disengage(self, reason: str) -> None:
        if self.engaged:
            self.engaged = False
            self.car.disengage(reason)


def run(orders: socket.socket, car: Car, clock: Callable[[], float] = time.monotonic) -> None:
    bridge = Bridge(car)
    try:
        while True:
            left = bridge.order.expires_at - clock()
            orders.settimeout(left if 0 < left < POLL else POLL)
            try:
                datagram = orders.recv(65536)
            except TimeoutError:
                datagram = b""
            bridge.step(datagram, clock())
    finally:
        bridge.disengage("the bridge has stopped")


class PrintedCar:
    def set_steering_wheel(self, angle: float) -> None:
        print(f"steering wheel {math.degrees(angle):+.1f}°", flush=True)

    def disengage(self, reason: str) -> None:
        print(f"TAKE OVER: {reason}. Press Enter to engage.", flush=True)

    def engage_pressed(self) -> bool:
        return bool(select.select([sys.stdin], [], [], 0)[0] and sys.stdin.readline())


if __name__ == "__main__":
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # so that `run` disengages
        signal.signal(stop, lambda *_: sys.exit(0))
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 9000))
        print("Press Enter to engage.", flush=True)
        run(listener, PrintedCar())
