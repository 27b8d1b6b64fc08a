"""Which column of a user's table is which, by its name and by what it holds."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...runtime.arrays import Floats
from ...runtime.errors import SettingError, TraceError
from ..tables import parse_number, parse_time
from .cameras import forward_one
from .names import units_since_1970
from .options import ImportOptions
from .pictures import is_image

_WORDS = {
    "time": {"time", "times", "timestamp", "stamp", "t", "ts", "datetime", "date", "seconds"},
    "image": {"image", "img", "file", "filename", "path", "frame", "center"},
    "steering": {"steering", "steer", "angle", "curvature", "yawrate", "angular"},
    "speed": {"speed", "velocity", "vel", "v"},
}
# These name the time only where nothing above does, since most can also be another column's units.
_TIME_HINTS = re.compile(
    r".*time.*|.*stamps?|[mun]s|[mun]?secs?|(milli|micro|nano)(s|secs?|seconds)?|second"
    r"|epoch|unix|utc|elapsed|clock|pts|zeit|temps|tiempo|tempo"
)
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.'\s])\d{3}(\1\d{3})*")  # as 12,345
_NANOSECONDS = {"nsec", "nsecs", "nanosec"}
_COMMAND_WORDS = {"cmd", "command", "commanded", "target", "request", "setpoint", "key", "teleop"}


def words_in(name: str) -> set[str]:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return {word.lower() for word in words} | {"".join(words).lower()}


def names_a_command(name: str) -> bool:
    return bool(words_in(name) & _COMMAND_WORDS)


def names_steering(name: str) -> bool:
    return bool(words_in(name) & _WORDS["steering"])


def header_likeness(names: list[str]) -> tuple[bool, int]:
    known = set().union(*_WORDS.values())
    return sum(map(bool, names)) > 1 or not names, sum(bool(words_in(n) & known) for n in names)


def _are_whole(cells: list[str]) -> bool:
    """1,050 alone may be a fraction. After 950, or beside 1,000,050, it is not."""
    plain = [cell for cell in cells if cell.isdecimal()]
    grouped = [match for cell in cells if (match := _GROUPED.fullmatch(cell))]
    if len(plain) + len(grouped) < 0.95 * len(cells):
        return False
    if not grouped or any(match[2] or match[1] not in ",." for match in grouped):
        return True
    return any(match.start(1) == 1 for match in grouped) and 3 in map(len, plain)


class Columns:
    """Each role's place, or None. Where it cannot tell, it adds the question to `lacking`."""

    def __init__(
        self,
        path: Path,
        header: list[str],
        sample: Sequence[list[str]],
        options: ImportOptions,
        lacking: list[str],
    ) -> None:
        self._path, self._header, self._options, self._lacking = path, header, options, lacking
        self.width = len(header or sample[0])
        self._words = [words_in(name) for name in header] or [set()] * self.width
        self._cells = [
            [cell for row in sample if place < len(row) and (cell := row[place].strip())]
            for place in range(self.width)
        ]
        self._whole = list(map(_are_whole, self._cells))
        self._cells = [
            [self.ungrouped(p, cell) for cell in cells] for p, cells in enumerate(self._cells)
        ]
        self.image = self._choose("image", self._images())
        self.steering = self._choose("steering", self._named("steering"))
        turning = self._named("steering")  # angular_velocity is no speed
        speeds = [] if options.speed else [p for p in self._named("speed") if p not in turning]
        self.speed = self._choose("speed", speeds)
        self.time = self._choose("time", self._times())
        self.nanoseconds = self._nanoseconds()
        self.labels = [place for place in self._unused() if self._is_label(place)]
        if self.steering is None:
            self.ask("steering", "which holds the steering")
        else:
            self._check_one_signal()

    def name(self, place: int | None) -> str:
        return "" if place is None or not self._header else self._header[place]

    def ungrouped(self, place: int | None, cell: str) -> str:
        """A time or a frame's number, without the marks that a spreadsheet puts between thousands."""
        if place is not None and self._whole[place] and (match := _GROUPED.fullmatch(cell)):
            return cell.replace(match[1], "")
        return cell

    def choices(self) -> str:
        named = (
            f"--{role}-column {self.name(place) or place + 1!r}"
            for role in _WORDS
            if (place := getattr(self, role)) is not None
        )
        return f"Its columns are {' '.join(named)}."

    def ask(self, role: str, meaning: str) -> None:
        self._lacking.append(f"--{role}-column NAME|N: {meaning}; one of {self._listed()}")

    def may_hide_times(self) -> bool:
        """Whether a column that has no role could be a clock."""
        return not self._header or any(map(self._ticks, self._unused()))

    def _listed(self) -> str:
        return ", ".join(self._header) or f"1 to {self.width}"

    def _choose(self, role: str, found: list[int]) -> int | None:
        names = [name.lower() for name in self._header]
        if (given := getattr(self._options, f"{role}_column")) is not None:
            if given.lower() in names:
                return names.index(given.lower())
            if given.isdecimal() and 0 < int(given) <= self.width:
                return int(given) - 1
            raise SettingError(
                f"{self._path} has no column {given!r}. Give --{role}-column: one of {self._listed()}."
            )
        if len(found) > 1:
            self.ask(role, f"several columns could be the {role}")
        return found[0] if found else None

    def _named(self, role: str) -> list[int]:
        return [place for place, words in enumerate(self._words) if words & _WORDS[role]]

    def _unused(self) -> list[int]:
        used = [getattr(self, role, None) for role in _WORDS] + self._named("speed")
        return [place for place in range(self.width) if place not in used]

    def _images(self) -> list[int]:
        files = [place for place, cells in enumerate(self._cells) if any(map(is_image, cells))]
        names = [self.name(place) for place in files]
        if (wanted := self._options.camera_name or forward_one(names)) in names:
            return [files[names.index(wanted)]]
        return files or [
            place
            for place in self._named("image")
            if place not in self._named("time") and self._counts(place)
        ]

    def _counts(self, place: int) -> bool:
        """Whether it tells frames apart, as a frame rate or a constant name does not."""
        cells = self._cells[place]
        numbers = np.array([parse_number(cell) for cell in cells])
        if 2 * np.isfinite(numbers).sum() > len(cells):
            numbers = numbers[np.isfinite(numbers)]
            whole = not np.any(numbers % 1) or units_since_1970(numbers[0]) is not None
            return whole and len(set(numbers)) > 1
        return 2 * len(set(cells)) > len(cells) > 0

    def _times(self) -> list[int]:
        named = self._named("time")
        hinted = [
            place
            for place in self._unused()
            if any(map(_TIME_HINTS.fullmatch, self._words[place])) and self._rises(place)
        ]
        evident = [place for place in self._unused() if self._is_calendar_time(place)]
        found = [place for place in named if self._rises(place)] or hinted or evident or named
        return [place for place in found if not self._words[place] & _NANOSECONDS] or found

    def _nanoseconds(self) -> int | None:
        """ROS writes a time as whole seconds and, in the next column, the rest."""
        if self.time is None or self.time + 1 == self.width:
            return None
        whole = all(cell.isdecimal() for cell in self._cells[self.time])
        return self.time + 1 if whole and self._words[self.time + 1] & _NANOSECONDS else None

    def _steps(self, place: int) -> Floats:
        times = np.array([parse_time(cell) for cell in self._cells[place]])
        return np.asarray(np.diff(times[np.isfinite(times)]))

    def _rises(self, place: int) -> bool:
        """Or falls, in a table that is sorted newest first."""
        steps = self._steps(place)
        return bool(abs(np.sign(steps).sum()) > 0.8 * np.count_nonzero(steps))

    def _ticks(self, place: int) -> bool:
        """As a clock does, and a count of the rows does not."""
        steps = np.abs(self._steps(place))
        return self._rises(place) and np.median(steps) > 0 and not np.all(steps == 1)

    def _is_calendar_time(self, place: int) -> bool:
        if not self._ticks(place):
            return False
        first = self._cells[place][0]
        return ":" in first or units_since_1970(parse_number(first)) is not None

    def _is_label(self, place: int) -> bool:
        cells = self._cells[place]
        named = bool(self._words[place] & {"camera", "cam"})
        return named or (2 * len(set(cells)) < len(cells) and math.isnan(parse_time(cells[0])))

    def _check_one_signal(self) -> None:
        """A column of values beside a column of signals' names mixes them all."""
        for place in self.labels:
            named = [words_in(cell) for cell in set(self._cells[place])]
            roles = [any(words & _WORDS[role] for words in named) for role in ("steering", "speed")]
            if all(roles) and self.steering not in self._named("steering"):
                raise TraceError(
                    f"{self._path} has several signals in one column, named by "
                    f"{self.name(place) or place + 1!r}. Give each signal a column of its own."
                )
