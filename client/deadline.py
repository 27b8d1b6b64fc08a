"""How long `steer` waits for the service, unless the caller says."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable

from ..runtime.pacing import FRAME_RATE, Usual

LONGEST = 0.1  # s
FRAME_SHARE = 0.75  # of a frame's period; giving up on a connection takes some of the rest
_MARGIN = 1.5  # times the usual answer, for a service that needs more than that share
_SHORTEST_PERIOD = 1 / 125  # s; quicker calls come from no camera
_ASKING_INTERVAL = 1.0  # s


class DefaultDeadline:
    """Within one frame where answers usually come within one, and otherwise `LONGEST`.

    From within one frame, a service that has become slow looks just like one that has stopped. So
    after two silences a thread asks whether it is alive, and if it is, its pace is learnt afresh.
    """

    def __init__(
        self, is_alive: Callable[[], bool], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._is_alive, self._clock = is_alive, clock
        self._answers: defaultdict[int, Usual] = defaultdict(Usual)  # s, by the call's frames
        self._silences = 0  # in a row
        self._asker: threading.Thread | None = None
        self._asked_at = 0.0

    def seconds(self, frames: int, period: float | None) -> float:
        """`period` is the camera's, if that is known."""
        usual = self._answers[frames].value
        if usual is None:
            return LONGEST
        # A loop that only waits for the service has a period too, which is no camera's.
        paced = period is not None and period >= max(_SHORTEST_PERIOD, 2 * usual)
        frame = period if period and paced else 1 / FRAME_RATE
        if usual >= frame:
            return LONGEST
        return min(max(FRAME_SHARE * frame, _MARGIN * usual), frame, LONGEST)

    def answered(self, frames: int, seconds: float) -> None:
        self._answers[frames].add(seconds)
        self._silences = 0

    def unanswered(self, frames: int) -> None:
        if self._answers[frames].value is None:  # not even the long wait helped
            self._answers[frames].add(0.0)
        self._silences += 1
        asking = self._asker is not None and (
            self._asker.is_alive() or self._clock() - self._asked_at < _ASKING_INTERVAL
        )
        if self._silences > 1 and not asking:
            self._asker = threading.Thread(target=self._ask, daemon=True)
            self._asked_at = self._clock()
            self._asker.start()

    def _ask(self) -> None:
        if self._is_alive() and self._silences:
            self._answers = defaultdict(Usual)
