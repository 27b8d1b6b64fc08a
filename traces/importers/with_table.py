"""A video, or a folder of images, with a CSV of the user's own."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from ...runtime.arrays import Pixels
from ...runtime.errors import SettingError, TraceError
from ..avi import counts_drops, frames_elapsed, picture_stamps
from ..containers import open_video
from .log import Entry, Log, of_image_files, on_one_clock, series
from .options import TIME_UNITS, ImportOptions
from .pictures import IMAGE_SUFFIXES, last_number, locator, own_files, read_picture, subfolders
from .table import Table, holds_numbers, is_image, tables_in

_VIDEO_SUFFIXES = (
    ".mp4",
    ".m4v",
    ".mov",
    ".avi",
    ".mkv",
    ".webm",
    ".ts",
    ".mts",
    ".h264",
    ".mjpeg",
)


def _with_suffix(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    return [path for path in own_files(folder) if path.suffix.lower() in suffixes]


def recognise(source: Path) -> Path | None:
    if source.is_dir():
        return (
            source
            if tables_in(source) or _with_suffix(source, _VIDEO_SUFFIXES + IMAGE_SUFFIXES)
            else None
        )
    return source if tables_in(source) or source.suffix.lower() in _VIDEO_SUFFIXES else None


def _one(paths: list[Path], like: Path) -> Path | None:
    namesakes = [path for path in paths if path.stem == like.stem]
    return (namesakes or paths)[0] if len(namesakes or paths) == 1 else None


def read(source: Path, options: ImportOptions) -> Log:
    folder = source if source.is_dir() else source.parent
    beside = tables_in(source) or tables_in(folder)
    likely = [each for each in beside if each.suffix.lower() != ".txt"]
    likely = likely or [each for each in beside if each == source or holds_numbers(each)]
    if not (likely or options.csv):
        return _alone(source, options)
    path = Path(options.csv) if options.csv else _one(likely, source)
    if path is None:
        raise SettingError(f"Which table holds the steering for {source}? Name it with --csv.")
    table, skipped = Table(path, options), Counter[str]()
    rows, time_units = table.rows()
    if source.suffix.lower() in _VIDEO_SUFFIXES and source.is_file():
        videos = [source]
    else:
        named = any(is_image(row.image) for row in rows)
        videos = [] if named else _with_suffix(folder, _VIDEO_SUFFIXES)
    if not videos:
        log = _of_images(folder, table, rows, options, skipped)
    elif video := _one(videos, path):
        log = _of_video(video, table, rows, options, TIME_UNITS[time_units], skipped)
    else:
        raise SettingError(f"{folder} holds several videos. Name one of them, and not the folder.")
    log.notes.insert(0, table.choices())
    if time_units != "s" and not options.time_units:
        log.notes.append(f"From their spacing, its times are in {time_units}.")
    return log


def _alone(source: Path, options: ImportOptions) -> Log:
    videos = _with_suffix(source, _VIDEO_SUFFIXES) if source.is_dir() else [source]
    if len(videos) > 1:
        raise SettingError(f"{source} holds several videos. Name one of them, and not the folder.")
    stamps, tick = _stamps(videos[0]) if videos else ([], 0.0)
    rate = options.rate or 20.0
    if videos:
        times = {
            place: (stamp - stamps[0]) * tick if tick and not options.rate else place / rate
            for place, stamp in enumerate(stamps)
        }
        frames, count = _frames(videos[0], stamps if tick else [], times), len(times)
    else:
        images = _with_suffix(source, IMAGE_SUFFIXES)
        frames = ((place / rate, read_picture(path)) for place, path in enumerate(images))
        count = len(images)
    log = Log("video" if videos else "images", ImportOptions(), None, None, frames, count)
    if not (tick or options.rate):
        log.lacking.append("--rate HZ: frames a second")
    return log


def _of_images(
    folder: Path, table: Table, rows: list[Entry], options: ImportOptions, skipped: Counter[str]
) -> Log:
    if not (table.has("time") or options.rate):
        raise SettingError(f"{table.path} has no times. Give --rate, or --time-column.")
    if not any(is_image(row.image) for row in rows):
        albums = [
            found
            for place in (folder, *subfolders(folder))
            if (found := _with_suffix(place, IMAGE_SUFFIXES))
        ]
        if len(albums) != 1:
            raise TraceError(
                f"{folder} must hold one video, or one folder of images, to go with {table.path}."
            )
        names = [str(image.relative_to(folder)) for image in albums[0]]
        if table.has("image"):  # by number
            numbered = {last_number(name): name for name in names}
            listed = [last_number(row.image) for row in rows]
            # One may count from 0 and the other from 1.
            shift = min(numbered) - min(listed)
            if max(numbered) - max(listed) != shift:
                shift = 0
            rows = [
                row._replace(image=numbered.get(last_number(row.image) + shift, "")) for row in rows
            ]
        elif len(names) == len(rows):
            rows = [row._replace(image=name) for row, name in zip(rows, names, strict=True)]
        else:
            raise TraceError(
                f"{table.path} has {len(rows)} rows for {len(names)} images. Add a column that "
                "names each row's image."
            )
    rows = on_one_clock(rows, table.path, options.rate, skipped)
    return of_image_files("images with a CSV", ImportOptions(), rows, locator(folder), skipped)


def _stamps(video: Path) -> tuple[list[int], float]:
    """Each frame's timestamp, and the seconds in one tick. No stamps in a bare stream."""
    with open_video(video, None) as container:
        stream = container.streams.video[0]
        packets = [(each.pts, each.dts) for each in container.demux(stream) if each.size]
        stamps = [shown for shown, _ in packets]
        if container.format.name == "avi":  # it knows only when a packet is decoded
            decoded = np.array([decoded for _, decoded in packets])
            stamps = picture_stamps(decoded, stream.codec_context.reorder_depth).tolist()
        if None in stamps or not stream.time_base:
            return list(range(len(stamps))), 0.0
        return sorted(stamp or 0 for stamp in stamps), float(stream.time_base)


def _frame_numbers(stamps: list[int], rows: list[Entry]) -> tuple[list[int], list[str]]:
    """Each picture's number in the table, which may or may not count dropped frames; and a note."""
    kept, elapsed = list(range(len(stamps))), frames_elapsed(np.array(stamps))
    if not kept or elapsed[-1] == kept[-1]:
        return kept, []
    times = {int(row.image): row.time for row in rows if row.image.isdecimal()}
    times = times or {number: row.time for number, row in enumerate(rows)}
    first = int(0 not in times)
    extent = max(times) + 1 - first
    timed = np.array(sorted(number for number, time in times.items() if math.isfinite(time)))
    counted = None
    if extent != len(kept) and len(timed) > 1:
        counted = counts_drops(elapsed, timed - first, np.array([times[each] for each in timed]))
    if counted is None:  # whichever the table's length is nearer to
        counted = 2 * extent > len(kept) + elapsed[-1] + 1
    note = (
        f"The video has dropped {elapsed[-1] - kept[-1]} frames, and the table is taken "
        f"{'to count them' if counted else 'not to count them'}."
    )
    return elapsed.tolist() if counted else kept, [note]


def _of_video(
    video: Path,
    table: Table,
    rows: list[Entry],
    options: ImportOptions,
    time_unit: float,
    skipped: Counter[str],
) -> Log:
    stamps, tick = _stamps(video)
    if not (tick or options.rate or table.has("time")):
        raise SettingError(f"Neither {video} nor {table.path} has times. Give --rate.")
    held, notes = _frame_numbers(stamps, rows)
    elapsed = {
        number: number / options.rate if options.rate else (stamp - stamps[0]) * tick
        for number, stamp in zip(held, stamps, strict=True)
    }
    count = max(held, default=-1) + 1
    if options.video_start is not None and (options.rate or not (tick and table.has("time"))):
        raise SettingError(
            "--video-start needs times in both the table and the video, and no --rate."
        )
    if options.video_start is None and (table.has("image") or len(rows) == count):
        if table.has("image"):
            numbers = [int(row.image) if row.image.isdecimal() else -1 for row in rows]
            first = int(0 not in numbers and max(numbers) == count)
            notes.append(f"Its frame numbers are taken to count from {first}.")
            rows = [
                row._replace(number=number - first)
                for row, number in zip(rows, numbers, strict=True)
            ]
        listed = [row for row in rows if row.number in elapsed]
        skipped["rows with no frame"] += len(rows) - len(listed)
        if not table.has("time"):
            listed = [row._replace(time=elapsed[row.number]) for row in listed]
        rows = on_one_clock(listed, table.path, options.rate, skipped)
        times = {row.number: row.time for row in rows}
    elif options.video_start is not None:
        rows = on_one_clock(rows, table.path, None, skipped)
        start = options.video_start * time_unit
        times = {number: start + seconds for number, seconds in elapsed.items()}
    else:
        raise SettingError(
            f"{table.path} has {len(rows)} rows for {len(stamps)} frames. Add a column of frame "
            "numbers, or give --video-start: the first frame's time on the table's clock."
        )
    by_place = {place: times[number] for place, number in enumerate(held) if number in times}
    frames = _frames(video, stamps if tick else [], by_place)
    return Log(
        "video with a CSV",
        ImportOptions(),
        *series(rows),
        frames,
        len(times),
        skipped=skipped,
        notes=notes,
    )


def _frames(
    video: Path, stamps: list[int], times: dict[int, float]
) -> Iterator[tuple[float, Pixels | None]]:
    """By timestamp where there are any, so that a damaged frame does not shift those after it."""
    numbers, count = {stamp: number for number, stamp in enumerate(stamps)}, 0
    with open_video(video, None) as container:
        converter = av.video.reformatter.VideoReformatter()
        # AVI stamps frames in the order of decoding, so there only counting can be trusted.
        counted = not stamps or (
            container.format.name == "avi" and container.streams.video[0].codec_context.has_b_frames
        )
        for packet in container.demux(video=0):
            with contextlib.suppress(*(() if counted else (av.InvalidDataError,))):
                for frame in packet.decode():
                    number = count if counted else numbers.get(frame.pts or 0, -1)
                    count += 1
                    if number in times and not frame.is_corrupt:
                        picture = converter.reformat(frame, format="rgb24").to_ndarray()
                        # Phones store the picture as the sensor lay, and say how to turn it.
                        upright = np.rot90(picture, round(frame.rotation / 90))
                        yield times.pop(number), np.ascontiguousarray(upright)
    yield from ((time, None) for time in times.values())
