"""A folder of images, alone or with a table."""

import itertools
import math
from collections import Counter
from pathlib import Path

import numpy as np

from ...runtime.arrays import Floats, Indices
from ...runtime.errors import SettingError, TraceError
from ..tables import parse_number
from .cameras import camera_of_each
from .log import ASK_RATE, STAND_IN_RATE, Entry, Log, of_image_files, on_one_clock, series
from .names import counter_in, order_of, stem, times_in
from .options import ImportOptions
from .pairing import numbers_as_listed, times_on_clock
from .pictures import IMAGE_SUFFIXES, Decoder, is_image, locator, subfolders, with_suffix
from .table import Table

_FORMAT = "images with a CSV"


def read_alone(folder: Path, options: ImportOptions, lacking: list[str]) -> Log:
    names = _album(folder)
    _check_one_camera(folder, names)
    times = None if options.rate else times_in(names)
    if times is None:
        if not options.rate:
            lacking.append(ASK_RATE)
        counted = counter_in(names)
        numbers = np.argsort(_order(folder, names)) if counted is None else counted - counted.min()
        times = numbers / (options.rate or STAND_IN_RATE)
    frames = Decoder(options, lacking).files(_in_time(names, times), locator(folder))
    return Log("images", ImportOptions(), None, None, frames, len(names))


def read(folder: Path, table: Table, options: ImportOptions, lacking: list[str]) -> Log:
    skipped, decoder = Counter[str](), Decoder(options, lacking)
    rows, rate, unit = table.rows, options.rate, math.nan
    if table.columns.time is not None and not rate:
        unit = table.time_unit()
        rows = [row._replace(time=row.time * unit) for row in rows]
    if not any(is_image(row.image) for row in rows):
        names = _album(folder)
        if table.columns.image is not None:
            rows = _by_name_or_number(names, rows, options, lacking)
        elif (times := _own_times(names, rows, unit)) is not None:
            signals = series(on_one_clock(rows, table.path, None, skipped))
            frames = decoder.files(_in_time(names, times), locator(folder))
            table.notes.append("The images' names give their times.")
            return Log(_FORMAT, ImportOptions(), *signals, frames, len(names), skipped=skipped)
        elif len(names) == len(rows):
            _check_one_camera(folder, names)
            order = _order(folder, names)
            rows = [row._replace(image=names[n]) for row, n in zip(rows, order, strict=True)]
        else:
            raise TraceError(
                f"{table.path} has {len(rows)} rows for {len(names)} images. Add a column that "
                "names each row's image."
            )
    if table.columns.time is None and not rate:
        if (times := times_in([row.image for row in rows])) is None:
            lacking.append(f"{ASK_RATE}; or the table's times, with --time-column")
            rate = STAND_IN_RATE
        else:
            rows = [row._replace(time=time) for row, time in zip(rows, times, strict=True)]
            table.notes.append("The images' names give their times.")
    if rate and 2 * len({row.image for row in rows if row.image}) <= len(rows) and not lacking:
        raise SettingError(
            f"Most rows of {table.path} have no image of their own, so --rate cannot time them. "
            "Leave it out, and give each row its time."
        )
    rows = on_one_clock(rows, table.path, rate, skipped)
    return of_image_files(_FORMAT, ImportOptions(), rows, folder, decoder, skipped)


def _album(folder: Path) -> list[str]:
    albums = [
        found
        for place in (folder, *subfolders(folder))
        if (found := with_suffix(place, IMAGE_SUFFIXES))
    ]
    if len(albums) != 1:
        raise TraceError(f"{folder} must hold one video, or one folder of images.")
    return [str(image.relative_to(folder)) for image in albums[0]]


def _order(folder: Path, names: list[str]) -> Indices:
    if (order := order_of(names)) is None:
        raise TraceError(
            f"The names of the images in {folder}, such as {names[0]} and {names[-1]}, do not show "
            "their order. Number them, or list them in a column of a table."
        )
    return order


def _check_one_camera(folder: Path, names: list[str]) -> None:
    order = order_of(names)
    listed = names if order is None else [names[place] for place in order]
    if cameras := camera_of_each([Entry(0, math.nan, 0, 0, name) for name in listed]):
        raise TraceError(
            f"{folder} holds the images of several cameras: {', '.join(sorted(set(cameras)))}. "
            "Keep one camera's, or list them in a column of a table."
        )


def _in_time(names: list[str], times: Floats) -> list[tuple[float, str]]:
    return sorted(zip(times.tolist(), names, strict=True))


def _own_times(names: list[str], rows: list[Entry], unit: float) -> Floats | None:
    """None if the names give no times, or if each image has a row of its own all the same."""
    listed = np.array([row.time for row in rows if math.isfinite(row.time * unit)])
    if not len(listed) or (times := times_on_clock(names, listed, unit)) is None:
        return None
    if len(times) == len(listed) == len(rows):
        period = np.median(np.diff(np.sort(times)))
        if np.abs(np.sort(times) - listed).max() < period:
            return None
    return times


def _by_name_or_number(
    names: list[str], rows: list[Entry], options: ImportOptions, lacking: list[str]
) -> list[Entry]:
    """A cell that matches no image stays as it is, and counts as a missing image."""
    stems = {stem(name): name for name in names}
    cells = [row.image for row in rows]
    listed = np.array([parse_number(cell) for cell in cells])
    if not np.isfinite(listed).any():
        return [row._replace(image=stems.get(stem(row.image), row.image)) for row in rows]
    if options.first_frame is None:
        numbers = numbers_as_listed(names, listed[np.isfinite(listed)])
    elif (numbers := counter_in(names)) is None:
        raise TraceError(
            f"No number in the images' names, such as {names[0]}, counts them. Number them, or "
            "name each row's image in the table."
        )
    else:
        numbers = numbers - numbers.min() + options.first_frame
    if numbers is None:
        lacking.append(
            f"--first-frame N: the table's number for the first image, as its frames "
            f"{np.nanmin(listed):.0f} to {np.nanmax(listed):.0f} do not match {names[0]} to {names[-1]}"
        )
        return [row._replace(image=name) for row, name in zip(rows, itertools.cycle(names))]
    numbered = dict(zip(numbers.tolist(), names, strict=True))
    return [
        row._replace(image=numbered.get(number, row.image))
        for row, number in zip(rows, listed.tolist(), strict=True)
    ]
