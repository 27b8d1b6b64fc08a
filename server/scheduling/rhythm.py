"""When a camera's next frame is due, from when its last ones came. No I/O, and no clock of its own."""

import itertools
import math
import statistics
from collections import deque
from typing import NamedTuple

MIN_ARRIVALS = 6
MIN_PERIOD, MAX_PERIOD = 0.008, 0.25  # s
MAX_WINDOW = 0.24  # of the period; polling for longer would cost too much of a core
_COMPANY = 1.0  # s within which a source that comes back has shared the engine
_HOLD_OFF = 2.0  # s
_HISTORY = 64
_USUAL_SHARE = 0.9  # of the frames set the window, so that one stray does not widen it
_SLACK = 0.0002  # s


class Window(NamedTuple):
    opens: float
    closes: float
    period: float


class Rhythm:
    def __init__(self) -> None:
        self._source: object = None
        self._before: tuple[object, float] = (
            None,
            -math.inf,
        )  # the source before, and its last frame
        self._shared_until = -math.inf
        self._arrivals: deque[float] = deque(maxlen=_HISTORY)

    def note(self, source: object, now: float) -> None:
        """Work from a second source starts it afresh: a rehearsal for one would hold up the other."""
        if source != self._source or (self._arrivals and now - self._arrivals[-1] > 2 * MAX_PERIOD):
            if source == self._before[0] and now - self._before[1] < _COMPANY:
                self._shared_until = now + _HOLD_OFF
            self._before = self._source, self._arrivals[-1] if self._arrivals else -math.inf
            self._source = source
            self._arrivals.clear()
        self._arrivals.append(now)

    def windows(self) -> list[Window]:
        """Where the next frame should fall and, if that one is dropped, the next. None if irregular."""
        arrivals = list(self._arrivals)
        if len(arrivals) < MIN_ARRIVALS or arrivals[-1] - arrivals[-3] < MIN_PERIOD:
            return []
        if arrivals[-1] < self._shared_until:
            return []
        gaps = [after - before for before, after in itertools.pairwise(arrivals)]
        usual_gap = statistics.median(gaps)
        if not MIN_PERIOD <= usual_gap <= MAX_PERIOD:
            return []
        beats = [0, *itertools.accumulate(max(1, round(gap / usual_gap)) for gap in gaps)]
        period, origin = statistics.linear_regression(beats, arrivals)
        leads = [origin + period * beat - time for beat, time in zip(beats, arrivals, strict=True)]
        strays = sorted(map(abs, leads))
        # A short history understates the jitter, and places the beat less well.
        reach = strays[int(_USUAL_SHARE * len(strays))] * (1.1 + 4 / len(strays)) + _SLACK
        if reach > MAX_WINDOW * period:
            return []
        # A frame that comes during a rehearsal waits for it, so even a rare early one counts.
        early = min(max(reach, max(leads) + _SLACK), 2 * MAX_WINDOW * period)
        width = min(early + reach, MAX_WINDOW * period)
        openings = (origin + period * (beats[-1] + ahead) - early for ahead in (1, 2))
        return [Window(opens, opens + width, period) for opens in openings]
