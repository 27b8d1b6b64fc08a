"""What every format is read into."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Floats, Mask, Pixels
from ...runtime.errors import TraceError
from ..trace import MAX_GAP, covered
from .calibration import Intrinsics
from .options import ImportOptions
from .pictures import by_number, last_number, read_picture

BROKEN_LINE, NO_IMAGE = "broken lines", "missing or broken images"


class Series(NamedTuple):
    times: Floats  # s, rising
    values: Floats

    def at(self, times: Floats) -> Floats:
        return np.asarray(np.interp(times, self.times, self.values))

    def covers(self, times: Floats) -> Mask:
        return covered(times, self.times)


@dataclass
class Log:
    """Values are as the log has them. `preset` holds what its format fixes, or is usual for it."""

    format: str
    preset: ImportOptions
    steering: Series | None  # None for a video alone
    speed: Series | None
    frames: Iterator[tuple[float, Pixels | None]]  # time and RGB, made as they are read
    frame_count: int
    intrinsics: Intrinsics | None = None
    moving: Series | None = None  # 1 forwards, else 0, where the log shows that but no speed
    throttle: Series | None = None  # positive forwards, where no speed was logged
    measured: bool = False  # whether `steering` is what the car did, and not what it was told
    commands: Series | None = None  # what it was told, beside a measured `steering`; any units
    # Options that the reader needed and stood in for, each as "--option MEANING".
    lacking: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


class Entry(NamedTuple):
    """One line of a log that lists its frames."""

    number: int  # its place, or its frame's number
    time: float  # NaN if the log has none
    steering: float
    speed: float  # NaN if the log has none
    image: str


def in_order(rows: list[Entry]) -> list[Entry]:
    """Undoes a spreadsheet's sorting, and numbers the rows: by their images where those count up."""

    def steps_back(order: list[Entry]) -> int:
        return int(np.sum(np.diff([row.time for row in order if math.isfinite(row.time)]) < 0))

    by_name = sorted(rows, key=lambda row: by_number(row.image))
    steps = np.diff([last_number(row.image) for row in by_name if row.image])
    counted = len(steps) > 0 and steps.min() > 0 and np.median(steps) == 1
    orders = (by_name, rows, rows[::-1]) if counted else (rows, rows[::-1], by_name)
    best = min(orders, key=steps_back)
    if counted and best is by_name:
        return [row._replace(number=last_number(row.image)) for row in best]
    return [row._replace(number=number) for number, row in enumerate(best)]


def on_one_clock(
    rows: list[Entry], source: Path, rate: float | None, skipped: Counter[str]
) -> list[Entry]:
    """The sound rows, on one rising clock. `rate` replaces their times."""
    listed = [row._replace(time=row.number / rate) for row in rows] if rate else rows
    sound = [row for row in listed if math.isfinite(row.time + row.steering)]
    skipped[BROKEN_LINE] += len(listed) - len(sound)
    # So many are no accident, and may be all the turns to one side.
    if len(sound) < 2 or skipped[BROKEN_LINE] > len(sound) / 4:
        raise TraceError(
            f"{source}: {len(sound)} lines can be read, and {skipped[BROKEN_LINE]} cannot. Each needs a "
            "time (or give --rate), and its steering as a plain number such as -0.25, in UTF-8."
        )
    kept, shift, restarts = list[Entry](), 0.0, 0
    for row in sound:
        latest = kept[-1].time if kept else -math.inf
        if row.time + shift < latest - MAX_GAP:  # a new drive, on a clock that has started again
            shift, restarts = latest + 1 - row.time, restarts + 1
        if row.time + shift > latest:
            kept.append(row._replace(time=row.time + shift))
    skipped["repeated times"] += len(sound) - len(kept)
    if 2 * len(kept) < len(sound) or restarts > 1 + len(sound) / 20:
        raise TraceError(
            f"{source}: its times keep repeating or running backwards. Sort its rows by time, or give --rate."
        )
    return kept


def series(rows: list[Entry]) -> tuple[Series, Series | None]:
    """Steering and speed. The speed may be on only some of the rows."""
    times, steering, speeds = np.array([row[1:4] for row in rows]).T
    known = np.isfinite(speeds)
    return Series(times, steering), Series(times[known], speeds[known]) if known.any() else None


def of_image_files(
    name: str,
    preset: ImportOptions,
    rows: list[Entry],
    locate: Callable[[str], Path | None],
    skipped: Counter[str],
) -> Log:
    frames = ((row.time, read_picture(locate(row.image))) for row in rows)
    return Log(name, preset, *series(rows), frames, len(rows), skipped=skipped)
