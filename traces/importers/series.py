"""A signal in time: its value between its samples, and where it has none."""

import functools
from dataclasses import dataclass

import numpy as np

from ...runtime.arrays import Floats, Mask
from ..trace import MAX_GAP, MAX_SENSOR_GAP, covered

_SAME_TIME = 1e-5  # s; far more than the rounding of a time since 1970
_USUAL_GAPS = 2.5  # how many of its usual gaps a sensor may be silent for: one sample lost
_LONGEST_SILENCE = 3.0  # s


@dataclass(frozen=True, eq=False)
class Series:
    times: Floats  # s, rising
    values: Floats
    held: bool = False  # a command holds until the next; a measurement changes all the while

    def at(self, times: Floats) -> Floats:
        if self.held:
            latest = np.searchsorted(self.times, times + _SAME_TIME) - 1
            return np.asarray(self.values[np.maximum(latest, 0)])
        return np.asarray(np.interp(times, self.times, self.values))

    def covers(self, times: Floats) -> Mask:
        if self._sent_on_change:
            return np.asarray(times > self.times[0] - MAX_GAP)
        return covered(times / self._slowness, self._quickened_times)

    @functools.cached_property
    def _sent_on_change(self) -> bool:
        """Then silence means no change. In a steady stream of commands it means a dropout."""
        gaps = np.diff(self.times)
        silences = gaps[gaps >= MAX_GAP]
        mostly_silent = len(silences) > 1 and 2 * silences.sum() > gaps.sum()
        return self.held and (mostly_silent or len(silences) == len(gaps))

    @functools.cached_property
    def _slowness(self) -> float:
        """How many times longer than a quick sensor this one may be silent."""
        usual = float(np.median(np.diff(self.times))) if len(self.times) > 1 else 0.0
        return max(min(_USUAL_GAPS * usual, _LONGEST_SILENCE) / MAX_SENSOR_GAP, 1.0)

    @functools.cached_property
    def _quickened_times(self) -> Floats:
        return self.times / self._slowness


def is_sporadic(times: Floats) -> bool:
    """Whether samples come as a person presses keys, and not as a sensor's clock ticks."""
    if len(gaps := np.diff(times)) < 3:
        return False
    short, usual, long = np.quantile(gaps, (0.1, 0.5, 0.9))
    return bool(usual >= MAX_GAP and long > 3 * short)
