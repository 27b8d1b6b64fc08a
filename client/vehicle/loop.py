"""One command for every frame that is due, until told to stop."""

from collections import Counter
from collections.abc import Callable

import msgspec

from ...runtime.arrays import Pixels
from ...runtime.command import Command, FrameInfo, Status
from ...runtime.driver import Driver
from ...runtime.errors import FrameError, SteerlineError
from ...runtime.pacing import OVERDUE
from ...runtime.preprocess import preprocess
from .cameras import Captured, FrameSource
from .outlets import Outlet
from .recording import Recorder
from .speeds import Speed


class Order(Command, frozen=True, kw_only=True):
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
    """Gives the count of each status. However it ends, the last order is a fault.

    It is an error if no frame was steered on.
    """
    stream, first_reason = driver.streams.get(""), ""
    statuses: Counter[str] = Counter()
    frame_id, expires_at, patience = 0, 0.0, OVERDUE * camera.period

    def issue(command: Command) -> None:
        nonlocal expires_at
        now = driver.clock()
        if command.fresh:  # a held command keeps the expiry of the one that it repeats
            expires_at = now + driver.deployment.manifest.limits.hold_time
        until = expires_at if command.usable else now
        outlet(
            Order(
                **msgspec.structs.asdict(command),
                sequence=statuses.total(),
                expires_at=until,
                valid_for=max(until - now, 0.0),
            )
        )
        statuses[command.status.value] += 1

    try:
        while not stopping():
            frame = camera.take(patience)
            if camera.ended:
                break
            patience = camera.period * (1 if frame is None else OVERDUE)
            view, problem = _view(frame, camera, driver)
            frame_id = frame_id if frame is None else frame.number
            now, own_speed = driver.clock(), speed()
            captured_at = now if frame is None else frame.captured_at
            info = FrameInfo("", frame_id, captured_at, now - captured_at, own_speed)
            if own_speed is None:
                command = stream.fail("the speed is stale", info)
            elif view is None:
                command = stream.miss(problem, info)
            else:
                (command,) = driver.answer(view[None], [info], realtime=True)
            issue(command)
            first_reason = first_reason or command.reason
            if recorder is not None:
                recorder.add(driver.deployment, view, info, command)
    finally:
        issue(Command.fault("the pilot has stopped", FrameInfo("", frame_id, driver.clock())))
    if statuses.keys() == {Status.FAULT.value}:
        raise SteerlineError(
            f"No frame was steered on: {first_reason.rstrip('.') or 'none came'}. "
            "Check the camera with --check, and the speed."
        )
    return statuses


def _view(frame: Captured | None, camera: FrameSource, driver: Driver) -> tuple[Pixels | None, str]:
    """Or why there is none."""
    if frame is None:
        return None, f"no frame came: {camera.problem}" if camera.problem else "no frame came"
    try:
        return preprocess(frame.pixels, driver.deployment.manifest.camera, "rgb"), ""
    except FrameError:
        height, width = frame.pixels.shape[:2]
        return None, f"the frame is {width}×{height}, which is not the camera's shape"
