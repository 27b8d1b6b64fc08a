"""A video, alone or with a table."""

import math
from collections import Counter

from ...runtime.errors import SettingError, TraceError
from ...runtime.wording import counted
from ..tables import parse_number
from .footage import Footage
from .log import ASK_RATE, STAND_IN_RATE, Entry, Log, on_one_clock, series
from .names import numbers_in
from .options import ImportOptions
from .pairing import first_number, frame_numbers
from .table import Table


def read_alone(video: Footage, options: ImportOptions, lacking: list[str]) -> Log:
    rate = _rate(video, options, lacking)
    seconds = video.seconds(rate)
    times = {place: seconds[place] for place in _shown(video)}
    return Log("video", ImportOptions(), None, None, video.frames(times), len(times))


def read(video: Footage, table: Table, options: ImportOptions, lacking: list[str]) -> Log:
    skipped, timed = Counter[str](), table.columns.time is not None
    rows, unit = table.rows, 1.0
    if options.video_start is not None and not timed:
        raise SettingError(f"--video-start needs the times in {table.path}. Give --time-column.")
    if timed and (options.video_start is not None or not options.rate):
        unit = table.time_unit(_duration(video, options))
        rows = [row._replace(time=row.time * unit) for row in rows]
    paired = None if options.video_start is not None else _pair(video, table, rows, options)
    if paired is None:
        rows, times = _by_time(video, table, rows, unit, options, lacking, skipped)
    else:
        rows, times = _by_number(video, table, *paired, options, lacking, skipped)
    signals = series(rows)
    frames = video.frames(times)
    return Log("video with a CSV", ImportOptions(), *signals, frames, len(times), skipped=skipped)


def _shown(video: Footage) -> range:
    return range(video.hidden, len(video.stamps))


def _rate(video: Footage, options: ImportOptions, lacking: list[str]) -> float | None:
    """None where the video's own times will do."""
    if options.rate or video.tick:
        return options.rate
    lacking.append(ASK_RATE)
    return STAND_IN_RATE


def _duration(video: Footage, options: ImportOptions) -> float:
    """NaN if it has no times."""
    return float(video.seconds(options.rate)[-1]) or math.nan


def _pair(
    video: Footage, table: Table, rows: list[Entry], options: ImportOptions
) -> tuple[list[Entry], dict[int, int]] | None:
    """The rows, numbered from the video's first frame, and each number's place in the video."""
    numbered, first = table.columns.image is not None, options.first_frame
    if numbered:
        rows = [row._replace(number=_frame_number(row.image)) for row in rows]
    if not (listed := [row for row in rows if row.number >= 0]):
        raise TraceError(
            f"{table.path} names no frame of {video.path} by number. Give --image-column."
        )
    lowest, highest = min(row.number for row in listed), max(row.number for row in listed)
    # The table may have been cut with the video, or may still list the frames that are hidden.
    for start in dict.fromkeys((video.hidden, 0)):
        numbers, notes = frame_numbers(video.stamps[start:], listed)
        count = int(numbers[-1]) + 1
        if first is None and (numbered or len(rows) == count):
            first = first_number(lowest, highest, count, was_cut=video.hidden > 0)
        if first is not None:
            break
    if first is None:
        return None
    table.notes += notes
    if numbered:
        table.notes.append(f"Its frame numbers are taken to count from {first}.")
    if (unlisted := count - 1 - (highest - first)) > 0:
        table.notes.append(
            f"The video goes on for {counted(unlisted, 'frame')} after its last row."
        )
    rows = [row._replace(number=row.number - first) if row.number >= 0 else row for row in rows]
    return rows, {int(number): start + place for place, number in enumerate(numbers)}


def _frame_number(cell: str) -> int:
    """-1 if it is none."""
    number = parse_number(cell)
    if math.isnan(number):  # as frame_0012
        digits = numbers_in([cell])
        number = digits[0][0] if len(digits) == 1 else -1
    return int(number) if number % 1 == 0 else -1


def _by_number(
    video: Footage,
    table: Table,
    rows: list[Entry],
    places: dict[int, int],
    options: ImportOptions,
    lacking: list[str],
    skipped: Counter[str],
) -> tuple[list[Entry], dict[int, float]]:
    timed = table.columns.time is not None and not options.rate
    # A row of signals between two frames has no frame's number, but its time places it.
    between = timed and table.columns.image is not None
    listed = [row for row in rows if row.number in places or (between and not row.image)]
    skipped["rows with no frame"] += len(rows) - len(listed)
    rate = None if timed else _rate(video, options, lacking)
    if not (timed or rate):
        if table.columns.may_hide_times():
            table.columns.ask("time", "which holds the time, if any does (else give --rate)")
        table.notes.append("It has no times, so the video's own are used.")
        start = video.stamps[places[0]]
        listed = [
            row._replace(time=(video.stamps[places[row.number]] - start) * video.tick)
            for row in listed
        ]
    rows = on_one_clock(listed, table.path, rate, skipped)
    times = {places[row.number]: row.time for row in reversed(rows) if row.number in places}
    return rows, {place: time for place, time in times.items() if place >= video.hidden}


def _by_time(
    video: Footage,
    table: Table,
    rows: list[Entry],
    unit: float,
    options: ImportOptions,
    lacking: list[str],
    skipped: Counter[str],
) -> tuple[list[Entry], dict[int, float]]:
    if options.video_start is None:
        lacking.append(_question(video, table))
        rows = [row._replace(time=place / STAND_IN_RATE) for place, row in enumerate(rows)]
    rows = on_one_clock(rows, table.path, None, skipped)
    start = rows[0].time if options.video_start is None else options.video_start * unit
    seconds = video.seconds(_rate(video, options, lacking))
    return rows, {place: start + seconds[place] for place in _shown(video)}


def _question(video: Footage, table: Table) -> str:
    name, frames = table.path.name, f"{len(_shown(video))} frames"
    if table.columns.image is not None:
        listed = [row.image[:20] for row in table.rows if row.image]
        span = f"{listed[0]} to {listed[-1]}"
        return (
            f"--first-frame N: the table's number for the video's first frame, as {name} lists "
            f"{span} for {frames}"
        )
    mismatch = f"{name} has {len(table.rows)} rows for {frames}"
    if table.columns.time is not None:
        return f"--video-start TIME: the first frame's time on the table's clock, as {mismatch}"
    return f"--first-frame N: the row of the video's first frame, counting from 0, as {mismatch}"
