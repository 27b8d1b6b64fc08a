"""Which picture goes with which row of a table. A pairing is proved, or the user is asked."""

import math
from collections.abc import Sequence

import numpy as np

from ...runtime.arrays import Floats, Indices
from ..avi import counts_drops, frames_elapsed
from .log import Entry
from .names import all_differ, numbers_in, times_in

_LAST_ROWS = 2  # that a table may have beyond its video, as when the camera is stopped first


def frame_numbers(stamps: Sequence[int], rows: list[Entry]) -> tuple[Indices, list[str]]:
    """Each picture's number from 0, as the table counts: with dropped frames or not; and a note."""
    kept, elapsed = np.arange(len(stamps)), frames_elapsed(np.array(stamps))
    if elapsed[-1] == kept[-1]:
        return kept, []
    times = {row.number: row.time for row in rows}
    first = min(times)
    extent = max(times) + 1 - first
    timed = np.array(sorted(number for number, time in times.items() if math.isfinite(time)))
    counted = None
    if extent != len(kept) and len(timed) > 1:
        counted = counts_drops(elapsed, timed - first, np.array([times[each] for each in timed]))
    if counted is None:  # whichever the table's length is nearer to
        counted = 2 * extent > len(kept) + elapsed[-1] + 1
    note = (
        f"The video has dropped {elapsed[-1] - kept[-1]} frames, and the table is taken "
        f"{'to count them' if counted else 'not to count them'}."
    )
    return elapsed if counted else kept, [note]


def first_number(lowest: int, highest: int, count: int, was_cut: bool) -> int | None:
    """The table's number for the first of a video's `count` frames, if its numbers show that."""
    if highest - lowest + 1 == count:
        return lowest
    if was_cut:
        return None
    if highest in (count - 1, count):  # they end together
        return min(highest - count + 1, lowest)
    return lowest if lowest <= 1 and highest - lowest < count + _LAST_ROWS else None


def numbers_as_listed(names: Sequence[str], listed: Floats) -> Floats | None:
    """Each image's number as the table has it, from the one number in their names that fits."""
    fields = list(filter(all_differ, numbers_in(names) + numbers_in(names, decimal=True)))
    # Two counters may start anywhere, if they run equally far.
    shifted = [own - own.min() + listed.min() for own in fields if np.ptp(own) == np.ptp(listed)]
    nested = [own for own in fields if (own.min() - listed.min()) * (own.max() - listed.max()) <= 0]
    for candidates in (shifted, nested):
        fitting = {
            own.tobytes(): own
            for own in candidates
            if np.isin(own, listed).sum() > 0.8 * min(len(own), len(np.unique(listed)))
        }
        if fitting:
            return fitting.popitem()[1] if len(fitting) == 1 else None
    return None


def times_on_clock(names: Sequence[str], times: Floats, unit: float) -> Floats | None:
    """Each image's time in seconds, if the names are on the clock that a table's `times` are on."""
    if (own := times_in(names)) is not None:
        return own if own.min() < times.max() and times.min() < own.max() else None
    # Any number might pass for a time since the start, unless the table has those very times.
    for numbers in filter(all_differ, numbers_in(names, decimal=True)):
        counts = np.median(np.diff(np.sort(numbers))) == 1
        if not counts and np.isin((numbers * unit).round(6), times.round(6)).mean() > 0.8:
            return numbers * unit
    return None
