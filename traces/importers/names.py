"""What the names of a log's images say: their order, their numbers and their times."""

import math
import re
from collections.abc import Sequence

import numpy as np

from ...runtime.arrays import Floats, Indices
from .options import TIME_UNITS

_WHOLE = re.compile(r"[0-9]{1,30}")
# One point between digits is a decimal point. Several, as in 10.05.59, only part the numbers.
_DECIMAL = re.compile(r"(?<![0-9]\.)[0-9]{1,30}\.[0-9]{1,30}(?![0-9]|\.[0-9])|[0-9]{1,30}")
_SUFFIX = re.compile(r"\.[A-Za-z]+$")
_SINCE_1970 = (9e8, 4e9)  # s; from 1998 to 2096
_LONGEST_STEP = 5.0  # s


def by_number(name: str) -> list[tuple[int, str]]:
    """A key that sorts 9 before 10."""
    parts = re.findall(r"[0-9]{1,30}|[^0-9]+", name.lower())
    return [(int(part), "") if part[0] in "0123456789" else (-1, part) for part in parts]


def path_parts(written: str) -> list[str]:
    """Of a path from any system."""
    return re.split(r"[\\/]+", written.strip())


def stem(written: str) -> str:
    return _SUFFIX.sub("", written[max(written.rfind("/"), written.rfind("\\")) + 1 :].strip())


def numbers_in(names: Sequence[str], decimal: bool = False) -> list[Floats]:
    """For each place, from either end of the names, at which all have a number: those numbers."""
    found = [(_DECIMAL if decimal else _WHOLE).findall(stem(name)) for name in names]
    lengths = set(map(len, found)) or {0}
    places = range(-min(lengths) if len(lengths) > 1 else 0, min(lengths))
    return [np.array([float(numbers[place]) for numbers in found]) for place in places]


def all_differ(numbers: Floats) -> bool:
    return len(np.unique(numbers)) == len(numbers) > 1


def counter_in(names: Sequence[str]) -> Floats | None:
    """The number in the names that counts them, wherever it starts."""
    fields = list(filter(all_differ, numbers_in(names)))
    counters = [numbers for numbers in fields if np.median(np.diff(np.sort(numbers))) == 1]
    if not counters:
        return None
    # An angle may happen to take each value once, so all that could give the order must agree.
    times = times_in(names) if len(fields) > 1 else None
    orders = {np.argsort(each).tobytes() for each in (*counters, times) if each is not None}
    return counters[0] if len(orders) == 1 else None


def units_since_1970(time: float, step: float = math.nan) -> str | None:
    """The `step` between samples tells such a time from one in finer units since a boot."""
    earliest, latest = _SINCE_1970
    for name, size in TIME_UNITS.items():
        if earliest < time * size < latest and not step * size > _LONGEST_STEP:
            return name
    return None


def times_in(names: Sequence[str]) -> Floats | None:
    """Seconds since 1970, where the names give them."""
    for numbers in filter(all_differ, numbers_in(names, decimal=True)):
        step = float(np.median(np.diff(np.sort(numbers))))
        if (
            (units := units_since_1970(numbers.min(), step))
            and step != 1
            and not _are_dates(numbers)
        ):
            return numbers * TIME_UNITS[units]
    return None


def _are_dates(numbers: Floats) -> bool:
    """As 2026050210005990, whose seconds end at 59."""
    date = re.compile(r"20[1-9]\d(0[1-9]|1[0-2])[0-3]\d")
    return bool(date.match(f"{numbers[0]:.0f}"))


def certain_order(names: Sequence[str]) -> tuple[Indices | None, Floats | None]:
    """The places of the names from first to last, by a counter or a time in them; and that counter."""
    counter = counter_in(names)
    numbers = times_in(names) if counter is None else counter
    return None if numbers is None else np.argsort(numbers), counter


def order_of(names: Sequence[str]) -> Indices | None:
    """Or else by all their numbers, as for dates, if one of those then advances steadily."""
    if (order := certain_order(names)[0]) is not None:
        return order
    if not (fields := numbers_in(names, decimal=True)) or len({_wording(n) for n in names}) > 1:
        return None
    order = np.lexsort(fields[::-1])
    for numbers in fields:
        steps = np.diff(numbers[order])
        usual = np.median(steps) if len(steps) else 0
        if usual > 0 and np.mean(np.abs(steps - usual) <= usual / 2) > 0.7:
            return order
    return None


def _wording(name: str) -> str:
    return re.sub(r"[\W\d_]+", "", stem(name).lower())
