"""Reading a user's own CSV: which column is which, and what its times mean."""

import datetime
import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...runtime.errors import SettingError, TraceError
from ..tables import check_width, parse_number, read_rows
from .log import Entry, in_order
from .options import TIME_UNITS, ImportOptions
from .pictures import IMAGE_SUFFIXES, own_files

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_WORDS = {
    "time": {"time", "timestamp", "stamp", "t", "datetime", "date", "seconds"},
    "image": {"image", "img", "file", "filename", "path", "frame", "center"},
    "steering": {"steering", "steer", "angle", "curvature", "yawrate", "angular"},
    "speed": {"speed", "velocity", "vel", "v"},
}
_DATE = re.compile(
    r"(?:(\d{4})[-/](\d\d?)[-/](\d\d?)[T ])?(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?) ?(?:Z|UTC|[-+][\d:]+)?"
)


def tables_in(source: Path) -> list[Path]:
    files = own_files(source) if source.is_dir() else [source]
    return [path for path in files if path.suffix.lower() in _TABLE_SUFFIXES]


def holds_numbers(path: Path) -> bool:
    """Whether a text file is a table of any kind, and not somebody's notes."""
    lines = [" ".join(row) for _, row in itertools.islice(read_rows(path, "replace"), 50)]
    numeric = [
        line
        for line in lines
        if len(re.findall(r"\d", line)) > len(re.findall(r"[^\W\d]", line))
        or any(map(is_image, line.split()))
    ]
    return len(numeric) >= max(5, len(lines) / 2)


def parse_time(cell: str) -> float:
    """A number, or seconds for a year-first date or a time of day. NaN for anything else."""
    if not (match := _DATE.fullmatch(cell.strip())):
        return parse_number(cell)
    year, month, day, hour, minute = map(
        int, (match[1] or 1970, match[2] or 1, match[3] or 1, match[4], match[5])
    )
    try:
        start = datetime.datetime(year, month, day, hour, minute, tzinfo=datetime.timezone.utc)
    except ValueError:
        return math.nan
    return start.timestamp() + parse_number(match[6])


def is_image(cell: str) -> bool:
    return cell.strip().lower().endswith(IMAGE_SUFFIXES)


def _words(name: str) -> set[str]:
    words = re.findall(r"[A-Z]?[a-z]+", name.lower() if name.isupper() else name)
    return {word.lower() for word in words} | {"".join(words).lower()}


def _header_likeness(names: list[str]) -> tuple[bool, int]:
    known = set().union(*_WORDS.values())
    return sum(map(bool, names)) > 1 or not names, sum(bool(_words(name) & known) for name in names)


class Table:
    def __init__(self, path: Path, options: ImportOptions) -> None:
        self.path, self._options = path, options
        self._header: list[str] = []
        for self._first_line, first in read_rows(path, "replace"):
            if sum(math.isfinite(parse_time(cell)) or is_image(cell) for cell in first) > 1:
                break
            # Titles and rows of units come before the numbers too.
            names = [cell.strip("# \t") for cell in first]
            self._header = max(names, self._header, key=_header_likeness)
        else:
            raise TraceError(f"{path} has no row of numbers. Save it as CSV in UTF-8.")
        self._width = len(self._header or first)
        self._places = {role: self._place(role, first) for role in _WORDS}
        if self._places["steering"] is None:
            raise SettingError(f"Which column of {path} is the steering? {self._ask('steering')}")
        if self._places["time"] is None and not self._header and not options.rate:
            raise SettingError(
                f"Which column of {path} is the time? {self._ask('time')} Or give --rate."
            )

    def has(self, role: str) -> bool:
        return self._places[role] is not None

    def choices(self) -> str:
        named = (
            f"--{role}-column {self._header[place] if place < len(self._header) else place + 1!r}"
            for role, place in self._places.items()
            if place is not None
        )
        return f"Its columns are {' '.join(named)}."

    def _ask(self, role: str) -> str:
        choices = ", ".join(self._header) or f"1 to {self._width}"
        return f"Give --{role}-column: one of {choices}."

    def _place(self, role: str, first: list[str]) -> int | None:
        names = [name.lower() for name in self._header]
        if (given := getattr(self._options, f"{role}_column")) is not None:
            if given.lower() in names:
                return names.index(given.lower())
            if given.isdecimal() and 0 < int(given) <= self._width:
                return int(given) - 1
            raise SettingError(f"{self.path} has no column {given!r}. {self._ask(role)}")
        words = list(map(_words, self._header))
        found = [place for place, own in enumerate(words) if own & _WORDS[role]]
        if role == "speed":  # angular_velocity is none
            found = [place for place in found if not words[place] & _WORDS["steering"]]
        if role == "image":
            numbers = [
                place for place in found if place < len(first) and first[place].strip().isdecimal()
            ]
            found = [place for place, cell in enumerate(first) if is_image(cell)]
            found = found or [place for place in numbers if not words[place] & _WORDS["time"]]
        if len(found) > 1:
            raise SettingError(
                f"Several columns of {self.path} could be the {role}. {self._ask(role)}"
            )
        return found[0] if found else None

    def rows(self) -> tuple[list[Entry], str]:
        """Every row, broken ones included, with times in seconds; and the times' units."""
        rows = in_order(list(self._read()))
        if self._options.rate or not self.has("time"):
            return rows, "s"
        steps = np.diff(np.unique([row.time for row in rows if math.isfinite(row.time)]))
        if not len(steps):
            raise TraceError(
                f"{self.path}: its times are all the same, or cannot be read. Write them as numbers, "
                "or as 2026-01-31 14:05:09.25, or give --rate."
            )
        step, units = float(np.median(steps)), self._options.time_units
        # From 2 to 500 rows a second, only one unit can fit.
        fitting = [name for name, size in TIME_UNITS.items() if 0.002 <= step * size <= 0.5]
        if not (units or fitting):
            raise SettingError(
                f"The times in {self.path} are {step:g} apart. Give --time-units, or --rate."
            )
        size = TIME_UNITS[units or fitting[0]]
        return [row._replace(time=row.time * size) for row in rows], units or fitting[0]

    def _read(self) -> Iterator[Entry]:
        body = (
            (line, row) for line, row in read_rows(self.path, "replace") if line >= self._first_line
        )
        for number, (line, row) in enumerate(body):
            check_width(self.path, line, row, self._width)
            time, image, steering, speed = (
                "" if place is None or place >= len(row) else row[place].strip()
                for place in self._places.values()
            )
            yield Entry(
                number, parse_time(time), parse_number(steering), parse_number(speed), image
            )
