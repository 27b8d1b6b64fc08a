"""What every format is read into."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Pixels
from ...runtime.errors import TraceError
from ..trace import MAX_GAP
from .calibration import Intrinsics
from .names import by_number, certain_order
from .options import ImportOptions
from .pictures import Decoder, locator
from .series import Series

BROKEN_LINE, NO_IMAGE = "broken lines", "missing or broken images"
ASK_RATE, STAND_IN_RATE = "--rate HZ: frames a second", 20.0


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
    image: str  # empty on a row of signals between two frames
    unsteered: bool = False  # its steering is left out, and not unreadable
    labels: tuple[str, ...] = ()  # its other cells of text


def in_order(rows: list[Entry]) -> list[Entry]:
    """Undoes a spreadsheet's sorting, and numbers the rows: by their images where those count up."""

    def steps_back(order: list[Entry]) -> int:
        return int(np.sum(np.diff([row.time for row in order if math.isfinite(row.time)]) < 0))

    steered = [row for row in rows if not row.unsteered]
    if len(steered) < len(rows) and steps_back(rows) and not steps_back(steered):
        # One signal's rows come after another's.
        rows = sorted(rows, key=lambda row: row.time if math.isfinite(row.time) else math.inf)
    pictured = [row for row in rows if row.image]
    # Where most rows have no image, their place is all that says where they belong.
    names = [row.image for row in pictured] if 2 * len(pictured) > len(rows) else []
    order, counter = certain_order(names)
    if order is None:
        best = min((rows, rows[::-1]), key=steps_back)
        if steps_back(best):
            best = min((best, sorted(rows, key=lambda row: by_number(row.image))), key=steps_back)
    else:
        by_name = [row for row in rows if not row.image] + [pictured[place] for place in order]
        best = min((by_name, rows, rows[::-1]), key=steps_back)
        if best is by_name and counter is not None:
            numbers = [-1] * (len(rows) - len(pictured)) + counter[order].astype(int).tolist()
            return [row._replace(number=n) for row, n in zip(best, numbers, strict=True)]
    return [row._replace(number=number) for number, row in enumerate(best)]


def on_one_clock(
    rows: list[Entry], source: Path, rate: float | None, skipped: Counter[str]
) -> list[Entry]:
    """The sound rows, on one rising clock. `rate` replaces their times."""
    listed = rows
    if rate:
        listed = [
            row._replace(time=row.number / rate if row.number >= 0 else math.nan) for row in rows
        ]
    sound = [
        row for row in listed if math.isfinite(row.time + (0 if row.unsteered else row.steering))
    ]
    skipped[BROKEN_LINE] += len(listed) - len(sound)
    # So many are no accident, and may be all the turns to one side.
    steered = sum(not row.unsteered for row in sound)
    if steered < 2 or skipped[BROKEN_LINE] > steered / 4:
        raise TraceError(
            f"{source}: {steered} lines can be read, and {skipped[BROKEN_LINE]} cannot. Each needs a "
            "time (or give --rate), and its steering as a plain number such as -0.25, in UTF-8."
        )
    kept, shift, restarts, latest = list[Entry](), 0.0, 0, -math.inf
    newest = [-math.inf] * 3  # of the steering, the speed and the images, which may take turns
    for row in sound:
        if row.time + shift < latest - MAX_GAP:  # a new drive, on a clock that has started again
            shift, restarts = latest + 1 - row.time, restarts + 1
        time = row.time + shift
        own = [kind for kind, has in enumerate(_holds(row)) if has]
        if all(time > newest[kind] for kind in own):
            kept.append(row._replace(time=time))
            latest = max(latest, time)
            for kind in own:
                newest[kind] = time
    skipped["repeated times"] += len(sound) - len(kept)
    if 2 * len(kept) < len(sound) or restarts > 1 + len(sound) / 20:
        raise TraceError(
            f"{source}: its times keep repeating or running backwards. Sort its rows by time, or give --rate."
        )
    return kept


def _holds(row: Entry) -> tuple[bool, bool, bool]:
    return not row.unsteered, math.isfinite(row.speed), bool(row.image)


def series(rows: list[Entry]) -> tuple[Series, Series | None]:
    """Steering and speed. Each may be on only some of the rows."""
    times, steering, speeds = np.array([row[1:4] for row in rows]).T
    steered, known = np.isfinite(steering), np.isfinite(speeds)
    speed = Series(times[known], speeds[known]) if known.any() else None
    return Series(times[steered], steering[steered]), speed


def of_image_files(
    name: str,
    preset: ImportOptions,
    rows: list[Entry],
    folder: Path,
    decoder: Decoder,
    skipped: Counter[str],
) -> Log:
    # Rows that come faster than the frames may each name the latest.
    shown = itertools.groupby((row for row in rows if row.image), lambda row: row.image)
    listed = [(next(own).time, image) for image, own in shown]
    frames = decoder.files(listed, locator(folder))
    return Log(
        name, preset, *series(rows), frames, len(listed), lacking=decoder.lacking, skipped=skipped
    )
