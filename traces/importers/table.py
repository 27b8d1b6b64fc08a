"""Reading a user's own CSV: its rows, and what its times mean."""

import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...runtime.errors import SettingError, TraceError
from ..tables import check_width, parse_number, parse_time, read_rows
from .cameras import camera_of_each, forward_one
from .columns import Columns, header_likeness, names_steering
from .log import Entry, in_order
from .names import units_since_1970
from .options import TIME_UNITS, ImportOptions
from .pictures import is_image, own_files

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_SAMPLE_ROWS = 300
_NO_VALUE = ("", "nan", "na", "n/a", "#n/a", "null", "none")


def tables_in(source: Path) -> list[Path]:
    files = own_files(source) if source.is_dir() else [source]
    return [path for path in files if path.suffix.lower() in _TABLE_SUFFIXES]


def holds_numbers(path: Path) -> bool:
    """Whether a text file is a table of any kind, and not somebody's notes."""

    def is_data(line: str) -> bool:
        digits, letters = (len(re.findall(kind, line)) for kind in (r"\d", r"[^\W\d]"))
        return digits > letters or any(map(is_image, line.split()))

    lines = [" ".join(row) for _, row in itertools.islice(read_rows(path, "replace"), 50)]
    return sum(map(is_data, lines)) >= max(5, len(lines) / 2)


class Table:
    def __init__(self, path: Path, options: ImportOptions, lacking: list[str]) -> None:
        self.path, self._options, self._lacking = path, options, lacking
        header: list[str] = []
        rows = read_rows(path, "replace")
        for self._first_line, first in rows:
            values = sum(math.isfinite(parse_time(cell)) or is_image(cell) for cell in first)
            under_header = zip(header, first, strict=False)
            if values > 1 or any(
                names_steering(name) and math.isfinite(parse_number(cell))
                for name, cell in under_header
            ):
                break
            # Titles and rows of units come before the numbers too.
            names = [cell.strip("# \t") for cell in first]
            header = max(names, header, key=header_likeness)
        else:
            raise TraceError(
                f"{path} has no row of numbers. Save it as CSV in UTF-8, with a column for the "
                "steering and one for the time or the frame."
            )
        sample = [first, *(row for _, row in itertools.islice(rows, _SAMPLE_ROWS))]
        self.columns = Columns(path, header, sample, options, lacking)
        self.notes = [self.columns.choices()]
        self.rows = in_order(self._of_one_camera(list(self._read())))  # in the table's own units
        if unsteered := sum(row.unsteered for row in self.rows):
            self.notes.append(
                f"It has no steering on {unsteered:,} of its {len(self.rows):,} rows."
            )

    def time_unit(self, duration: float = math.nan) -> float:
        """In seconds. The `duration` of its video, if known, tells 1 s from 1 ms."""
        times = np.unique([row.time for row in self.rows if math.isfinite(row.time)])
        if len(times) < 2:
            raise TraceError(
                f"{self.path}: its times are all the same, or cannot be read. Write them as numbers, "
                "or as 2026-01-31 14:05:09.25, or give --rate."
            )
        if self._options.time_units:
            return TIME_UNITS[self._options.time_units]
        # Several signals' rows may come in bursts, so the steering's own spacing counts first.
        sampled = np.unique(
            [row.time for row in self.rows if math.isfinite(row.time + row.steering)]
        )
        steps = [float(np.median(np.diff(each))) for each in (sampled, times) if len(each) > 1]
        step, span, units = steps[0], np.ptp(times), TIME_UNITS.items()
        fitting = [
            # From 2 to 500 rows a second, only one unit can fit.
            *(name for name, size in units if 0.002 <= step * size <= 0.5),
            *filter(None, [units_since_1970(times[0], step)]),
            *(name for name, size in units if duration / 5 < span * size < duration * 20),
            *(name for name, size in units if 0.002 <= steps[-1] * size <= 0.5),
        ]
        if not fitting:
            self._lacking.append(
                f"--time-units {'|'.join(TIME_UNITS)}: its times are {step:g} apart"
            )
            return 0.05 / step
        if fitting[0] != "s":
            self.notes.append(f"Its times are taken to be in {fitting[0]}.")
        return TIME_UNITS[fitting[0]]

    def _of_one_camera(self, rows: list[Entry]) -> list[Entry]:
        pictured = [row for row in rows if row.image]
        wanted = self._options.camera_name
        if not (cameras := camera_of_each(pictured)):
            if wanted not in (None, self.columns.name(self.columns.image)):
                raise SettingError(f"{self.path} lists only one camera. Leave out --camera-name.")
            return rows
        names = sorted(set(cameras))
        wanted = forward_one(names) if wanted is None else wanted
        if wanted is None or wanted not in names:
            self._lacking.append(f"--camera-name {'|'.join(names)}: the one that looks ahead")
            wanted = names[0]
        self.notes.append(f"It lists {len(names)} cameras, and --camera-name {wanted} is used.")
        others = {row.number for row, own in zip(pictured, cameras, strict=True) if own != wanted}
        return [row for row in rows if row.number not in others]

    def _read(self) -> Iterator[Entry]:
        columns, known = self.columns, dict[tuple[str, ...], tuple[str, ...]]()
        places = (columns.time, columns.nanoseconds, columns.image, columns.steering, columns.speed)
        body = (
            (line, row) for line, row in read_rows(self.path, "replace") if line >= self._first_line
        )
        for number, (line, row) in enumerate(body):
            check_width(self.path, line, row, columns.width)
            time, nanoseconds, image, steering, speed, *rest = (
                "" if place is None or place >= len(row) else row[place].strip()
                for place in (*places, *columns.labels)
            )
            time, image = (
                columns.ungrouped(columns.time, time),
                columns.ungrouped(columns.image, image),
            )
            yield Entry(
                number,
                parse_time(time) + (parse_number(nanoseconds) / 1e9 if nanoseconds else 0),
                0.0 if columns.steering is None else parse_number(steering),
                parse_number(speed),
                image,
                unsteered=columns.steering is not None and steering.lower() in _NO_VALUE,
                labels=known.setdefault(labels := tuple(rest), labels),  # one copy for all rows
            )
