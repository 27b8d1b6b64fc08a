"""One command for every frame that is due, until told to stop."""

from collections import Counter
from collections.abc import Callable

import msgspec

from ...runtime.arrays import Pixels
from ...runtime.command import Command, FrameInfo
from ...runtime.driver import Driver
from ...runtime.preprocess import preprocess
from ...runtime.safety import fault
from ..recording import Recorder
from .cameras import FrameSource
from .outlets import Outlet
from .speeds import Speed

OVERDUE = 1.5  # frame periods


class Order(Command, frozen=True):
    """A command as the vehicle gets it. Times are this machine's CLOCK_MONOTONIC."""

    sequence: int  # rises by one with each order
    expires_at: float  # after this, its numbers must not be used
    valid_for: float  # s from its sending to then, for a receiver with another clock


def steer_vehicle(
    driver: Driver,
    camera: FrameSource,
    speed: Speed,
    outlet: Outlet,
    *,
    stopping: Callable[[], bool] = lambda: False,
    recorder: Recorder | None = None,
) -> Counter[str]:
    """Gives the count of each status. However it ends, the last order is a fault."""
    statuses: Counter[str] = Counter()
    frame_id, expires_at, patience = 0, 0.0, OVERDUE * camera.period

    def issue(command: Command) -> None:
        nonlocal expires_at
        now = driver.clock()
        if command.fresh:  # a held command keeps the expiry of the one that it repeats
            expires_at = now + driver.deployment.manifest.limits.hold_time
        until = expires_at if command.usable else now
        fields = msgspec.structs.astuple(command)
        outlet(Order(*fields, statuses.total(), until, max(until - now, 0.0)))  # type: ignore[call-arg]
        statuses[command.status.value] += 1

    try:
        while not stopping():
            frame = camera.take(patience)
            if camera.ended:
                break
            patience = camera.period * (1 if frame is None else OVERDUE)
            view: Pixels | None = None
            if frame is not None:
                view = preprocess(frame.pixels, driver.deployment.manifest.camera, "rgb")
                frame_id = frame.number
            now, pace = driver.clock(), speed()
            captured_at = now if frame is None else frame.captured_at
            info = FrameInfo("", frame_id, captured_at, now - captured_at, pace)
            if pace is None:
                command = fault("the speed is stale", info)
            elif view is None:
                reason = "no frame came" + (f": {camera.problem}" if camera.problem else "")
                command = driver.streams.get("").miss(reason, info)
            else:
                (command,) = driver.answer(view[None], [info], realtime=True)
            issue(command)
            if recorder is not None:
                recorder.add(driver.deployment, view, info, command)
    finally:
        issue(fault("the pilot has stopped", FrameInfo("", frame_id, driver.clock())))
    return statuses
