"""A video or a folder of images, with a CSV of the user's own or with none."""

import dataclasses
from pathlib import Path

import msgspec

from ...runtime.errors import SettingError, TraceError
from . import with_images, with_video
from .columns import names_a_command
from .footage import VIDEO_SUFFIXES, Footage
from .log import Log
from .options import Facts, ImportOptions, flag
from .pictures import IMAGE_SUFFIXES, is_image, with_suffix
from .series import Series, is_sporadic
from .table import Table, holds_numbers, tables_in

_NEED_A_TABLE = ("video_start", "time_units", "first_frame", "camera_name")


def recognise(source: Path) -> Path | None:
    if source.is_dir():
        found = tables_in(source) or with_suffix(source, VIDEO_SUFFIXES + IMAGE_SUFFIXES)
        return source if found else None
    return source if tables_in(source) or source.suffix.lower() in VIDEO_SUFFIXES else None


def needs_a_table(option: str) -> bool:
    return option.endswith("_column") or option in _NEED_A_TABLE


def read(source: Path, options: ImportOptions) -> Log:
    folder, lacking = source if source.is_dir() else source.parent, list[str]()
    is_video = source.is_file() and source.suffix.lower() in VIDEO_SUFFIXES
    videos = [source] if is_video else with_suffix(folder, VIDEO_SUFFIXES)
    path = Path(options.csv) if options.csv else _table_for(source, folder)
    try:
        if path is None:
            log = _read_alone(folder, videos, options, lacking)
        else:
            table = Table(path, options, lacking)
            if not videos or (not is_video and any(is_image(row.image) for row in table.rows)):
                log = with_images.read(folder, table, options, lacking)
            else:
                log = with_video.read(_footage(videos, path), table, options, lacking)
            log.notes = table.notes
            _hold_commands(log, table)
    except TraceError:
        Facts(options, ImportOptions(), lacking).check(source)  # a stand-in may be to blame
        raise
    log.lacking = lacking
    return log


def _one(paths: list[Path], like: Path) -> Path | None:
    namesakes = [path for path in paths if path.stem == like.stem]
    return (namesakes or paths)[0] if len(namesakes or paths) == 1 else None


def _table_for(source: Path, folder: Path) -> Path | None:
    if source.is_file() and tables_in(source):
        return source
    others = {video.stem for video in with_suffix(folder, VIDEO_SUFFIXES)} - {source.stem}
    beside = [each for each in tables_in(folder) if source.is_dir() or each.stem not in others]
    likely = [each for each in beside if each.suffix.lower() != ".txt"]
    if not (likely := likely or list(filter(holds_numbers, beside))):
        return None
    if (table := _one(likely, source)) is None:
        raise SettingError(f"Which table holds the steering for {source}? Name it with --csv.")
    return table


def _footage(videos: list[Path], like: Path) -> Footage:
    if (video := _one(videos, like)) is None:
        raise SettingError(
            f"{videos[0].parent} holds several videos. Name one of them, and not the folder."
        )
    return Footage(video)


def _read_alone(
    folder: Path, videos: list[Path], options: ImportOptions, lacking: list[str]
) -> Log:
    for name, value in msgspec.structs.asdict(options).items():
        if value is not None and needs_a_table(name):
            raise SettingError(f"{flag(name)} needs a table, and {folder} has none. Give --csv.")
    if videos:
        return with_video.read_alone(_footage(videos, folder), options, lacking)
    return with_images.read_alone(folder, options, lacking)


def _hold_commands(log: Log, table: Table) -> None:
    def as_sent(signal: Series | None, role: str, place: int | None) -> Series | None:
        if signal and (names_a_command(table.columns.name(place)) or is_sporadic(signal.times)):
            log.notes.append(f"Each {role} is taken as a command, which holds until the next.")
            return dataclasses.replace(signal, held=True)
        return signal

    log.steering = as_sent(log.steering, "steering", table.columns.steering)
    log.speed = as_sent(log.speed, "speed", table.columns.speed)
