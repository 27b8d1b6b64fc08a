"""SullyChen's data.txt: an image and a steering-wheel angle on each line, and perhaps a time."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ..tables import bounded_lines, parse_number, parse_time
from .log import BROKEN_LINE, Entry, Log, of_image_files, on_one_clock
from .options import ImportOptions
from .pictures import Decoder
from .table import tables_in

PRESET = ImportOptions(
    units="steering-wheel-deg", positive="right", wheelbase=2.7, steering_ratio=15.0
)
USUAL_RATE = 30.0
_LINE = re.compile(
    r"(\S*?(\d+)\.jpg)[ \xa0]+(-?\d+(?:[.,]\d+)?)(?:\s*[,;\t]\s*(\d{4}-.+:\d\d):(\d{1,3}))?[,;\s]*",
    re.I,
)


def _lines(path: Path) -> Iterator[str]:
    """Without the quotes that a spreadsheet may add."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        yield from (line.replace('"', "").strip() for line in bounded_lines(file) if line.strip())


def recognise(source: Path) -> Path | None:
    return next(
        (
            path
            for path in tables_in(source)
            if any(map(_LINE.fullmatch, itertools.islice(_lines(path), 10)))
        ),
        None,
    )


def read(table: Path, options: ImportOptions) -> Log:
    rows, skipped = list[Entry](), Counter[str]()
    for line in _lines(table):
        if match := _LINE.fullmatch(line):
            image, number, angle, second, milliseconds = match.groups()
            # The milliseconds have no leading zeros: 55:39 is 55.039.
            time = parse_time(second) + int(milliseconds) / 1000 if second else math.nan
            rows.append(Entry(int(number), time, parse_number(angle), math.nan, image))
        elif rows or ".jpg" in line:  # and not a title
            skipped[BROKEN_LINE] += 1
    rows.sort()
    untimed = not options.rate and all(math.isnan(row.time) for row in rows)
    rows = on_one_clock(rows, table, USUAL_RATE if untimed else options.rate, skipped)
    log = of_image_files("SullyChen", PRESET, rows, table.parent, Decoder(options, []), skipped)
    if untimed:
        log.notes.append(f"It has no times, so --rate {USUAL_RATE:g} is assumed.")
    return log
