"""A trace's CSV files, as recorders write them and as spreadsheets save them again."""

import array
import csv
import datetime
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from ..runtime.arrays import Floats
from ..runtime.errors import TraceError

MAX_LINE = 1_000_000  # characters
_SAMPLE_LINES = 50
_RIGHT_UNIT = re.compile(r"\s*[(\[](s|m/s|rad/s)[)\]]$")
_DATE = re.compile(
    r"(?:(\d{4})[-/](\d\d?)[-/](\d\d?)[T ])?(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?) ?(?:Z|UTC|[-+][\d:]+)?"
)
_OTHER_NAMES = {"ros_time": "time", "timestamp": "time", "frame": "frame_num"}


def bounded_lines(file: TextIO) -> Iterator[str]:
    """A file with no line breaks, such as one padded with zeros, must not fill the memory."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
        if len(line) > MAX_LINE:
            raise TraceError(
                f"{file.name}, line {number}: it has over {MAX_LINE:,} characters. "
                "Delete that line, or copy the file again."
            )
        yield line


def read_rows(path: Path, errors: str = "strict") -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, with their line numbers."""
    try:
        with path.open(encoding="utf-8-sig", errors=errors, newline="") as file:
            text = bounded_lines(file)
            sample = list(itertools.islice(text, _SAMPLE_LINES))
            # A comma comes last because it may be a decimal mark.
            separator = next(
                (s for s in ";\t|" if 2 * sum(s in x for x in sample) > len(sample)), ","
            )
            # A power cut leaves runs of NUL, which spoil their line and no other.
            lines = (re.sub("\0+", "?", line) for line in itertools.chain(sample, text))
            if separator == "," and _spaces_tell_commas_apart(sample):
                separator, lines = ";", (line.replace(", ", ";") for line in lines)
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            for row in reader:
                if any(cell.strip() for cell in row):
                    yield reader.line_num, row
    except (UnicodeDecodeError, csv.Error) as problem:
        raise TraceError(f"{path} cannot be read: {problem}. Save it as CSV in UTF-8.") from None


def _spaces_tell_commas_apart(sample: Sequence[str]) -> bool:
    """As in `a.jpg, -0,18, 1, 30,2`."""
    cells = [cell.strip() for line in sample if ", " in line for cell in line.split(", ")]
    bare = [cell for cell in cells if "," in cell and any(map(str.isdigit, cell))]
    return bool(bare) and all(re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", cell) for cell in bare)


def check_width(path: Path, line: int, row: Sequence[str], width: int) -> None:
    if any(cell.strip() for cell in row[width:]):
        raise TraceError(
            f"{path}, line {line}: there are {len(row)} columns, not {width}. "
            "Use decimal points, or separate the columns with semicolons."
        )


def parse_number(cell: str) -> float:
    """The cell's value, or NaN if it has none."""
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan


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


def read_series(path: Path, layout: Sequence[str], column: str) -> tuple[Floats, Floats]:
    """The `time` column, which must not run backwards, and one other.

    Columns are found by name if the file has a header, and by their place in `layout` if not.
    """
    wanted = ("time", column)
    places = [layout.index(name) for name in wanted]
    width, header_line, unknown_header = len(layout), 0, 0
    times, values = array.array("d"), array.array("d")
    for line, row in read_rows(path):
        if not times:
            names = [_column_name(cell) for cell in row]
            if all(name in names for name in wanted):
                places, width, header_line = [names.index(name) for name in wanted], len(row), line
                continue
            if not any(math.isfinite(parse_number(cell)) for cell in row):
                if not header_line:  # a title, unless the numbers come next
                    unknown_header = line if sum(map(bool, names)) > 1 else 0
                continue
            if unknown_header and not header_line:
                raise TraceError(
                    f"{path}, line {unknown_header}: this header does not name both time and "
                    f"{column}. Name the columns {', '.join(layout)}, in seconds, m/s and rad/s."
                )
        check_width(path, line, row, width)
        for name, place, into in zip(wanted, places, (times, values), strict=True):
            cell = row[place] if place < len(row) else ""
            number = parse_number(cell)
            if not math.isfinite(number):
                raise TraceError(
                    f"{path}, line {line}: {name} is {cell!r}, not a number. Mend or delete the line."
                )
            into.append(number)
        if len(times) > 1 and times[-1] < times[-2]:
            raise TraceError(
                f"{path}, line {line}: time runs backwards, from {times[-2]} to {times[-1]}. "
                "Sort the rows by time."
            )
    if len(times) < 2:
        raise TraceError(f"{path} has fewer than two rows of {', '.join(layout)}. Copy it again.")
    return np.array(times), np.array(values)


def _column_name(cell: str) -> str:
    name = re.sub(r"[\s-]+", "_", _RIGHT_UNIT.sub("", cell.strip("# \t").lower()))
    return _OTHER_NAMES.get(name, name)
