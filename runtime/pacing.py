"""Timing calls at a camera's rate. After 33 ms idle, caches and cores are cold, as on a vehicle."""

import itertools
import random
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

FRAME_RATE = 30.0
OVERDUE = 1.5  # frame periods, after which a frame counts as missing
JITTER = 0.002  # s, either way
DROPPED_SHARE = 0.01
# Caches keep what is used again, so each of a few rehearsals still speeds up the next.
MAX_PASSES = 4
REHEARSAL_SHARE = 0.24  # of a frame's period, for all passes; a slower model gains too little

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Timer:
    now: Callable[[], float] = time.perf_counter
    sleep: Callable[[float], None] = time.sleep


WALL_TIMER = Timer()


class Usual:
    """The median of the latest few values."""

    def __init__(self) -> None:
        self._latest: deque[float] = deque(maxlen=9)
        self.value: float | None = None

    def add(self, value: float) -> None:
        self._latest.append(value)
        self.value = sorted(self._latest)[(len(self._latest) - 1) // 2]


def rehearsal_passes(seconds: float, period: float = 1 / FRAME_RATE) -> int:
    """How often to run, before a frame, a model that takes this long."""
    return min(MAX_PASSES, int(REHEARSAL_SHARE * period / max(seconds, 1e-6)))


def timed(call: Callable[[], object], times: int = 1, timer: Timer = WALL_TIMER) -> list[float]:
    """The seconds that each call took, back to back."""
    moments = [timer.now()]
    for _ in range(times):
        call()
        moments.append(timer.now())
    return [after - before for before, after in itertools.pairwise(moments)]


def paced(
    call: Callable[[int], _Result],
    frames: int,
    rate: float,
    timer: Timer,
    unsteady: random.Random | None = None,
) -> Iterator[tuple[_Result, float]]:
    """Call with 0, 1, 2, … on a schedule, and yield each result and the seconds that it took.

    A frame that falls due while the one before is still running counts its wait. With `unsteady`,
    frames jitter and are dropped as a real camera's are.
    """
    start, beat = timer.now(), 0
    for index in range(frames):
        beat += 2 if unsteady and unsteady.random() < DROPPED_SHARE else 1
        jitter = unsteady.uniform(-1, 1) * min(JITTER, 0.25 / rate) if unsteady else 0.0
        due = start + beat / rate + jitter
        early = due - timer.now()
        if early > 0:
            timer.sleep(early)
            due = timer.now()  # the sleep's overshoot is the camera's doing, not the callee's
        yield call(index), timer.now() - due
