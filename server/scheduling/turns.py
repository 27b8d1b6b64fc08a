"""Sharing one engine so that a camera is never kept waiting by a flood."""

import heapq
import itertools
import threading
from collections import OrderedDict
from dataclasses import dataclass

from ...runtime.safety import MAX_STREAMS

# A camera rests between an answer and its next frame, and a flood does not. All in seconds.
PACED_REST = 0.010
_NEWCOMER_REST = 0.008
_LONGEST_REST = 0.050
_SMOOTHING = 0.1
HEAD_START = 10.0  # times its usual rest, which a frame counts as having waited already


class Turns:
    """A lock that goes to the waiter with the lowest rank."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self.taken = False
        self._waiting: list[tuple[float, int, threading.Lock]] = []
        self._order = itertools.count()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def acquire(self, rank: float) -> None:
        with self._guard:
            if not self.taken:
                self.taken = True
                return
            called = threading.Lock()
            called.acquire()
            heapq.heappush(self._waiting, (rank, next(self._order), called))
        called.acquire()

    def release(self) -> None:
        with self._guard:
            if self._waiting:
                heapq.heappop(self._waiting)[2].release()
            else:
                self.taken = False


@dataclass(slots=True)
class Lane:
    """How one real-time stream's frames have been arriving."""

    newest_capture: float
    active_at: float  # its latest arrival or answer
    rest: float = _NEWCOMER_REST


class Lanes:
    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._by_recency: OrderedDict[tuple[str, str], Lane] = OrderedDict()

    def arrive(self, client: str, stream: str, captured_at: float, now: float) -> Lane:
        with self._guard:
            lane = self._by_recency.pop((client, stream), None)
            if lane is None:
                lane = Lane(captured_at, now)
            else:
                rest = min(max(now - lane.active_at, 0.0), _LONGEST_REST)
                lane.rest += _SMOOTHING * (rest - lane.rest)
                lane.newest_capture, lane.active_at = captured_at, now
            self._by_recency[client, stream] = lane
            if len(self._by_recency) > MAX_STREAMS:
                self._by_recency.popitem(last=False)
        return lane
