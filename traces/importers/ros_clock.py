"""One clock for a bag's messages, which have the times of their arrival and perhaps stamps."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...runtime.arrays import Floats

SAME_CLOCK = 1.0  # s between a message's stamp and what its arrival implies
_SIMULATED_PACE = (0.01, 50.0)  # s of stamps in a second of arrivals


def stamp_of(message: Any) -> float:
    """NaN if it has none, and 0 if its sender left it unset."""
    stamp = message.header.stamp if hasattr(message, "header") else None
    return float(stamp.sec + stamp.nanosec / 1e9) if stamp else math.nan


@dataclass(frozen=True, eq=False)
class Clock:
    arrivals: Floats  # s
    offsets: Floats  # s from each of those to its time
    shifts: Floats  # s from a stamp to its time, at each of those

    @classmethod
    def of_stamps(cls, arrivals: Floats, stamps: Floats) -> "Clock | None":
        """A simulator's, which has its own start and pace. None if these stamps are no such clock."""
        arrivals, stamps = arrivals[stamps > 0], stamps[stamps > 0]
        if len(stamps) < 2 or np.quantile(np.abs(stamps - arrivals), 0.95) < SAME_CLOCK:
            return None
        # After a reset it carries on a second later, as a new drive.
        steps = np.diff(stamps, prepend=stamps[0])
        shifts = np.cumsum(np.where(steps < -SAME_CLOCK, SAME_CLOCK - steps, 0))
        slowest, quickest = np.multiply(_SIMULATED_PACE, np.ptp(arrivals))
        if not slowest < np.ptp(stamps + shifts) < quickest:
            return None
        return cls(arrivals, np.asarray(stamps + shifts - arrivals), shifts)

    def times(self, arrivals: Floats, stamps: Floats) -> Floats:
        """Each stamp, unless it is missing or on another clock."""
        expected, stamped = self._both(arrivals, stamps)
        return np.where(np.abs(stamped - expected) < SAME_CLOCK, stamped, expected)

    def fits(self, arrival: float, stamp: float) -> bool:
        expected, stamped = self._both(np.array([arrival]), np.array([stamp]))
        return bool(abs(stamped[0] - expected[0]) < SAME_CLOCK)

    def _both(self, arrivals: Floats, stamps: Floats) -> tuple[Floats, Floats]:
        offsets = np.interp(arrivals, self.arrivals, self.offsets)
        return arrivals + offsets, stamps + np.interp(arrivals, self.arrivals, self.shifts)


RECORDERS_CLOCK = Clock(np.zeros(1), np.zeros(1), np.zeros(1))
