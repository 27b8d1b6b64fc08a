"""examples/bridge.py, fed with the pilot's own orders."""

import signal
import socket
import subprocess
import sys
from unittest import mock

import bridge
import msgspec
import pytest
from painted import FakeClock

from steerline.client.vehicle import Order
from steerline.runtime import Status

STRAYS = [b"8.3", b"", b"\xff", b"null", b"[" * 9999, b'{"speed": 8}', b'{"take_over": false}']


class Ended(Exception):
    pass


def order(status, now):
    angle = None if status == "fault" else 0.5
    numbers = angle, angle, angle, angle
    expiry = {"sequence": 0, "expires_at": now + 0.12, "valid_for": 0.12}
    made = Order(*numbers, 0, now, Status(status), status, angle is not None, None, **expiry)
    return msgspec.json.encode(made)


def calls_for(*script):
    """Each entry takes a frame's time: a status, a datagram, None for silence, or the button."""
    clock, entries, calls, pressed = FakeClock(), list(script), [], []

    def receive(size):
        if not entries:
            raise Ended
        clock.sleep(1 / 30)
        entry = entries.pop(0)
        if entry == "button":
            pressed.append(True)
            entry = entries.pop(0)
        if entry is None:
            raise TimeoutError
        return entry if isinstance(entry, bytes) else order(entry, clock())

    car = mock.Mock(
        set_steering_wheel=calls.append,
        disengage=calls.append,
        engage_pressed=lambda: bool(pressed and pressed.pop()),
    )
    with pytest.raises(Ended):
        bridge.run(mock.Mock(socket.socket, recv=receive), car, clock)
    return calls


def test_it_steers_only_after_the_button_and_lets_go_when_it_ends():
    assert calls_for("ok", "button", "ok", "limited", "held") == [0.5] * 3 + [
        "the bridge has stopped"
    ]


@pytest.mark.parametrize("status", ["unfamiliar", "fault"])
def test_take_over_disengages_until_the_driver_engages_again(status):
    assert calls_for("button", "ok", status, status, "ok", "ok") == [0.5, status]
    assert calls_for("button", status, "ok") == [status]
    assert calls_for("button", "ok", status, "button", "ok")[:3] == [0.5, status, 0.5]


@pytest.mark.parametrize("instead", [None, *STRAYS], ids=range(len(STRAYS) + 1))
def test_the_last_order_runs_out_in_silence_and_among_stray_datagrams(instead):
    assert calls_for("button", "ok", *[instead] * 5, "ok") == [0.5] * 4 + [
        "no fresh order has come"
    ]


def test_an_order_from_another_clock_is_not_steered_by():
    assert calls_for("button", order("ok", 1.7e9)) == ["no fresh order has come"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_the_program_lets_go_when_it_is_stopped(stop):
    with socket.socket(type=socket.SOCK_DGRAM) as pilot:
        pilot.bind(("127.0.0.1", 0))
        address = pilot.getsockname()
    # Its clock stands still, so that the order cannot run out first.
    start = "import runpy, sys, time; time.monotonic = float; runpy.run_path(sys.argv.pop(1), {}, '__main__')"
    command = [sys.executable, "-c", start, bridge.__file__, str(address[1])]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with (
        subprocess.Popen(command, **pipes) as program,
        socket.socket(type=socket.SOCK_DGRAM) as pilot,
    ):
        assert b"Enter" in program.stdout.readline()
        pilot.sendto(order("ok", 0), address)
        while b"steering wheel +28.6" not in (
            program.stdin.write(b"\n") and program.stdout.readline()
        ):
            pass
        program.send_signal(stop)
        assert b"TAKE OVER: the bridge has stopped" in program.stdout.read()
