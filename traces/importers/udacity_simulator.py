"""Udacity's driving simulator: driving_log.csv beside a folder of images."""

import datetime
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ..tables import check_width, parse_number, read_rows
from .log import Entry, Log, in_order, of_image_files, on_one_clock
from .options import ImportOptions
from .pictures import Decoder
from .table import tables_in

PRESET = ImportOptions(
    units="normalised",
    positive="right",
    full_lock=25.0,
    speed_units="mph",
    wheelbase=2.7,
    fov=98.0,
    camera_height=1.8,
    horizon=0.37,
)
_COLUMNS = ("center", "left", "right", "steering", "throttle", "brake", "speed")
_IMAGE = re.compile(r"center_(\d{4}(?:_\d\d){5}_\d{3})\.jpg", re.I)


def recognise(source: Path) -> Path | None:
    for table in tables_in(source):
        rows = itertools.islice(read_rows(table, "replace"), 20)
        if any(len(row) >= len(_COLUMNS) and any(map(_IMAGE.search, row)) for _, row in rows):
            return table
    return None


def read(table: Path, options: ImportOptions) -> Log:
    skipped: Counter[str] = Counter()
    rows = on_one_clock(in_order(list(_rows(table))), table, options.rate, skipped)
    return of_image_files(
        "Udacity simulator", PRESET, rows, table.parent, Decoder(options, []), skipped
    )


def _rows(table: Path) -> Iterator[Entry]:
    columns, number = list(_COLUMNS), 0
    for line, cells in read_rows(table, "replace"):
        if not number and not any(map(_IMAGE.search, cells)):  # a title, or the header
            names = [cell.strip().lower() for cell in cells]
            columns = names if {"center", "steering", "speed"} <= set(names) else columns
            continue
        if sum(".jpg" in cell for cell in cells) <= 3:
            check_width(table, line, cells, len(columns))
        named = dict(zip(columns, cells, strict=False))
        image = named.get("center", "")
        steering, speed = (parse_number(named.get(name, "")) for name in ("steering", "speed"))
        yield Entry(number, _time(image), steering, speed, image)
        number += 1


def _time(image: str) -> float:
    try:
        stamp = datetime.datetime.strptime(_IMAGE.findall(image)[0], "%Y_%m_%d_%H_%M_%S_%f")
    except (IndexError, ValueError):
        return math.nan
    return stamp.replace(tzinfo=datetime.timezone.utc).timestamp()
