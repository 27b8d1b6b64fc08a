"""Timing calls at a camera's rate. After 33 ms idle, caches and cores are cold, as on a vehicle."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

FRAME_RATE = 30.0


@dataclass(frozen=True)
class Timer:
    now: Callable[[], float] = time.perf_counter
    sleep: Callable[[float], None] = time.sleep


WALL_TIMER = Timer()


def paced(call: Callable[[int], object], frames: int, rate: float, timer: Timer) -> Iterator[float]:
    """Call with 0, 1, 2, … on a fixed schedule, and yield the seconds that each frame took.

    A frame that falls due while the one before is still running counts its wait.
    """
    start = timer.now()
    for index in range(frames):
        due = start + (index + 1) / rate
        early = due - timer.now()
        if early > 0:
            timer.sleep(early)
            due = timer.now()  # the sleep's overshoot is the camera's doing, not the callee's
        call(index)
        yield timer.now() - due
