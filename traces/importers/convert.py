"""From a log in any format to a trace, one frame at a time."""

import array
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import msgspec
import numpy as np

from ...runtime.arrays import Floats, Pixels
from ...runtime.errors import SettingError, TraceError
from ...runtime.progress import Progress, silent
from ...runtime.storage import check_replaceable, staged_folder
from ..params import write_params
from ..picture_motion.check import MotionCheck
from ..trace import MAX_CORNERING, MAX_GAP, MIN_SPEED, PARAMS_FILE, read_trace
from ..writer import write_tables, write_video
from . import donkeycar, ros, sully_chen, udacity_simulator, with_table
from .findings import Finding
from .log import NO_IMAGE, Log
from .measuring import Measurement
from .mounting import camera_for, with_region
from .options import SPEED_UNITS, Facts, ImportOptions, flag
from .series import Series
from .steering import Steering
from .steering_fit import Source

FORMATS = (ros, donkeycar, udacity_simulator, sully_chen, with_table)  # the least particular last
_USUAL_SPEED = 10.0  # m/s for a road car, until the picture has told it
_AHEAD = 8  # frames that are decoded while the ones before are encoded
_Frame = tuple[float, Pixels]


class Imported(msgspec.Struct, frozen=True, kw_only=True):
    format: str
    frames: int
    usable_frames: int
    seconds: float
    drives: int  # unbroken ones
    skipped: dict[str, int]
    assumed: dict[str, object]  # by the option that would change it
    notes: list[str]
    check: MotionCheck  # of the log as it came, with the faults that remain
    turning: Source  # where the trace's comes from
    measured: dict[str, Finding]


def read_log(source: Path, options: ImportOptions) -> Log:
    if not source.exists():
        raise TraceError(f"{source} does not exist. Name a log: a file or its folder.")
    for kind in (with_table,) if options.csv else FORMATS:
        if found := kind.recognise(source):
            _check_applicable(options, kind)
            log: Log = kind.read(found, options)
            return log
    raise TraceError(
        f"{source} is in no format that is known. Name one ROS bag, MCAP file, Donkeycar tub, "
        "Udacity simulator or SullyChen log, or a video or folder of images with a CSV."
    )


def _check_applicable(options: ImportOptions, kind: ModuleType) -> None:
    for name, value in msgspec.structs.asdict(options).items():
        for_tables = with_table.needs_a_table(name)
        misplaced = name == "rate" if kind is ros else name.endswith("_topic") or name == "channels"
        if value is not None and (misplaced or (for_tables and kind is not with_table)):
            raise SettingError(f"{flag(name)} does not apply to this kind of log. Leave it out.")


def import_log(
    source: str | Path,
    out: str | Path,
    options: ImportOptions | None = None,
    progress: Progress = silent,
) -> Imported:
    """Write the trace `out`, whole or not at all."""
    source, out, options = Path(source), Path(out), options or ImportOptions()
    if out.resolve().is_relative_to(source.resolve()):
        raise SettingError(f"{out} is inside the log, which is never changed. Name another --out.")
    check_replaceable(out, ())
    log = read_log(source, options)
    if options.as_logged and log.steering is None:
        raise SettingError(f"{source} has no table of steering. Add one, or leave out --as-logged.")
    frames = _sound_frames(log, progress)
    first = list(itertools.islice(frames, _AHEAD))
    if len(first) < 2:
        raise TraceError(_no_frames(source, log))
    height, width = first[0][1].shape[:2]

    facts = Facts(options, log.preset, log.lacking)
    steering = Steering(facts, logged=log.steering is not None)
    scale = steering.vehicle.scale
    logged_speed = None if options.speed else log.speed
    if logged_speed:
        speed = SPEED_UNITS.get(facts.need("speed_units", "|".join(SPEED_UNITS)), 1.0)
    else:
        meaning = "M/S: the usual speed; or its column, with --speed-column"
        speed = facts.want("speed", meaning, _USUAL_SPEED * scale)
    camera = camera_for(width, height, log.intrinsics, facts)
    facts.check(source)
    assert camera is not None
    if options.horizon is not None:
        with_region(camera, facts, scale)  # so that a slip shows before the long wait

    def speeds_at(times: Floats) -> Floats:
        speeds = speed * (logged_speed.at(times) if logged_speed else np.ones(len(times)))
        return np.asarray(speeds if log.moving is None else speeds * (log.moving.at(times) > 0.5))

    _check_plausible(log, speeds_at, steering)
    with staged_folder(out) as folder:
        kept = array.array("d")

        def pictures() -> Iterator[Pixels]:
            for time, picture in itertools.chain(first, _made_ahead(frames)):
                kept.append(time)
                yield picture

        write_video(folder, (width, height), np.array([time for time, _ in first]), pictures())
        times = np.array(kept)
        if np.median(np.diff(times)) >= MAX_GAP:
            raise TraceError(
                f"{source} has under {1 / MAX_GAP:g} frames a second, which is too few to "
                "drive by. Check --rate and --time-units."
            )
        car = Measurement(log, facts, steering, camera, times, speeds_at(times))
        car.measure(folder, source, progress)
        facts.check_settled(source)
        write_tables(folder, times, car.speeds, car.yaw_rates)
        write_params(folder / PARAMS_FILE, with_region(car.camera, facts, scale), car.vehicle)
        trace = read_trace(folder)
    segments = trace.motion.segments()
    return Imported(
        format=log.format,
        frames=len(times),
        usable_frames=sum(map(len, segments)),
        seconds=sum(float(np.ptp(times[segment])) for segment in segments),
        drives=len(segments),
        skipped=dict(+log.skipped),
        assumed=facts.assumed,
        notes=log.notes,
        check=car.check,
        turning=car.turning,
        measured=car.findings,
    )


def _sound_frames(log: Log, progress: Progress) -> Iterator[_Frame]:
    latest, shape = -np.inf, None
    signals = [each for each in (log.steering, log.speed) if each]
    for count, (time, picture) in enumerate(log.frames, 1):
        if picture is None:
            log.skipped[NO_IMAGE] += 1
        elif not all(each.covers(np.array([time]))[0] for each in signals):
            log.skipped["frames with no steering or speed"] += 1
        elif time < latest + 1e-4:
            log.skipped["frames out of order"] += 1
        elif picture.shape != (shape := shape or picture.shape):
            log.skipped["images of another size"] += 1
        else:
            latest = time
            yield time, picture
        if count > _AHEAD:  # so that a question about the log comes before any progress
            progress("Importing", min(count, log.frame_count), log.frame_count)


def _made_ahead(frames: Iterator[_Frame]) -> Iterator[_Frame]:
    def take() -> list[_Frame]:
        return list(itertools.islice(frames, _AHEAD))

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(take)
        while batch := coming.result():
            coming = pool.submit(take)
            yield from batch


def _no_frames(source: Path, log: Log) -> str:
    if log.skipped[NO_IMAGE] >= log.frame_count - 1:
        return (
            f"{source} has no images: it lists {log.frame_count} frames, and {log.skipped[NO_IMAGE]} are "
            "missing or broken. Put them in the log's own folder; links that lead "
            "out of it are not followed."
        )
    return (
        f"{source}: the images and the steering share no stretch of time. Record both on one "
        "clock, or check --video-start."
    )


def _check_plausible(log: Log, speeds_at: Callable[[Floats], Floats], steering: Steering) -> None:
    logged, scale = log.steering or Series(np.zeros(2), np.zeros(2)), steering.vehicle.scale
    speeds = speeds_at(logged.times)
    yaw_rates = steering.yaw_rates(logged.values, speeds)
    if np.sum(speeds > MIN_SPEED * scale) < 2:
        raise SettingError(
            f"The car never exceeds {MIN_SPEED * scale:g} m/s, and slower frames are not used. Check "
            "--speed-units, or give --scale for a small car: 0.1 for 1:10."
        )
    if (cornering := np.quantile(np.abs(speeds * yaw_rates), 0.95)) > MAX_CORNERING:
        raise SettingError(
            f"That would be cornering at {cornering:.0f} m/s². Check --units and --speed-units."
        )
