"""Keeping the model warm for a camera's next frame.

Between frames the caches go cold and the core sleeps, which can cost more than the model itself. So
the service rehearses just before a frame can come, and polls while it is due.
"""

import math
import statistics
from collections import deque
from collections.abc import Callable, Iterator

from ...runtime.driver import Clock
from ...runtime.pacing import MAX_PASSES, rehearsal_passes
from .rhythm import Rhythm

_LATE_WAKING = 0.0002  # s


class WarmUp:
    def __init__(self, clock: Clock, rehearse: Callable[[], None]) -> None:
        self._clock, self._rehearse = clock, rehearse
        self._rhythm = Rhythm()
        self._arrivals = 0
        self.passes: deque[float] = deque(maxlen=2 * (MAX_PASSES + 1))  # s, frames and rehearsals

    def arrived(self, source: object, now: float) -> None:
        self._arrivals += 1
        self._rhythm.note(source, now)

    def waits(self) -> Iterator[float]:
        """How long to wait for the next frame, time after time. It ends when any frame has come.

        The rehearsals run between the waits, so on the caller's thread, whose core is the one to warm.
        """
        arrivals = self._arrivals
        for opens, closes, period in self._rhythm.windows() if self.passes else ():
            seconds = list(self.passes)
            usual = statistics.median(seconds)
            left = rehearsal_passes(usual, period)
            # The first pass is the cold one.
            lead = min(max(seconds), 5 * usual) + (left - 1) * usual if left else 0.0
            if self._arrivals == arrivals:
                # Timers count whole milliseconds, and early is better than late.
                yield (
                    max(0, math.floor(1000 * (opens - lead - _LATE_WAKING - self._clock()))) / 1000
                )
            while self._arrivals == arrivals and (now := self._clock()) < closes:
                if left and now + usual <= opens:
                    self._rehearse()
                    left -= 1
                yield 0.0
