"""What every format is read into."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Floats, Mask, Pixels
from ...runtime.errors import TraceError
from .calibration import Intrinsics
from .options import ImportOptions
from .pictures import read_picture

BROKEN_LINE, NO_IMAGE = "broken lines", "missing or broken images"


class Series(NamedTuple):
    times: Floats  # s, rising
    values: Floats


@dataclass
class Log:
    """Values are as the log has them. `preset` holds what its format fixes, or is usual for it."""

    format: str
    preset: ImportOptions
    steering: Series
    speed: Series | None
    frames: Iterator[tuple[float, Pixels | None]]  # time and RGB, made as they are read
    frame_count: int
    intrinsics: Intrinsics | None = None
    moving: Mask | None = None  # at each steering value, where the log shows that but no speed
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


class Row(NamedTuple):
    """One line of a log that lists its frames."""

    number: int  # its place, or its frame's number
    time: float  # NaN if the log has none
    steering: float
    speed: float  # NaN if the log has none
    image: str


def timed(
    rows: Iterable[Row], source: Path, rate: float | None, skipped: Counter[str]
) -> list[Row]:
    """The sound rows in order of time, which `rate` replaces if it is given."""
    listed = [row._replace(time=row.number / rate) for row in rows] if rate else list(rows)
    has_speed = any(math.isfinite(row.speed) for row in listed)
    sound = [
        row
        for row in listed
        if math.isfinite(row.time + row.steering + (row.speed if has_speed else 0))
    ]
    ordered = sorted({row.time: row for row in reversed(sound)}.values(), key=lambda row: row.time)
    skipped[BROKEN_LINE] += len(listed) - len(sound)
    skipped["repeated times"] += len(sound) - len(ordered)
    if len(sound) < 2 or len(sound) < skipped[BROKEN_LINE]:
        raise TraceError(
            f"{source}: {len(sound)} lines can be read, and {skipped[BROKEN_LINE]} cannot. Check "
            "that it is UTF-8, and has a time (or give --rate) and a steering value on each line."
        )
    if 2 * len(ordered) < len(sound):
        raise TraceError(f"{source}: most lines share their time with another. Give --rate.")
    return ordered


def series(rows: list[Row]) -> tuple[Series, Series | None]:
    """Steering and speed."""
    times, steering, speeds = np.array([row[1:4] for row in rows]).T
    return Series(times, steering), Series(times, speeds) if np.isfinite(speeds[0]) else None


def of_image_files(
    name: str,
    preset: ImportOptions,
    rows: list[Row],
    locate: Callable[[str], Path | None],
    skipped: Counter[str],
) -> Log:
    frames = ((row.time, read_picture(locate(row.image))) for row in rows)
    return Log(name, preset, *series(rows), frames, len(rows), skipped=skipped)
