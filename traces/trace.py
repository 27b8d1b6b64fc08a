"""One recorded drive: when each frame was taken, and how the car was moving."""

import glob
import hashlib
import logging
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..runtime.arrays import Floats, Indices, Mask
from ..runtime.camera import Camera, Vehicle
from ..runtime.errors import TraceError
from .avi import picture_numbers, read_stamps
from .params import CAMERA_NAME, read_params
from .reaiming import unbridgeable
from .tables import parse_number, read_rows, read_series

PARAMS_FILE = "params.xml"
VIDEO_FILE = f"{CAMERA_NAME}.avi"
FRAMES_FILE = f"{CAMERA_NAME}.csv"
SPEED_FILE = "speed.csv"
IMU_FILE = "imu.csv"
LABELS_FILE = "video_labels.csv"
REQUIRED_FILES = (PARAMS_FILE, VIDEO_FILE, FRAMES_FILE, SPEED_FILE, IMU_FILE)

FRAME_COLUMNS = ("frame_num", "time")
SPEED_COLUMNS = ("time", "speed")
IMU_COLUMNS = ("time", "ax", "ay", "az", "rx", "ry", "rz", "qx", "qy", "qz", "qw")

# VISTA's rules for which frames count. Speed and curvature follow the vehicle's scale.
MIN_SPEED = 2.5  # m/s
MAX_GAP = 0.2  # s
MAX_CURVATURE = 1 / 3  # 1/m
_GOOD_LABELS = ("day|night", "dry|rain|snow", "local|residential|highway|unpaved|indoor", "stable")

MAX_CORNERING = 35.0  # m/s²; a simulator's car, steered with keys, comes near
MAX_SENSOR_GAP = 1.0  # s; a path cannot be reckoned across a longer silence

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Motion:
    """One entry for each listed frame."""

    frame_numbers: Indices
    times: Floats
    speeds: Floats
    curvatures: Floats
    usable: Mask

    def segments(self) -> list[Indices]:
        """The entries of each unbroken run of usable frames."""
        entries = np.flatnonzero(self.usable)
        breaks = np.flatnonzero(np.diff(self.times[entries]) >= MAX_GAP) + 1
        return [segment for segment in np.split(entries, breaks) if len(segment) > 1]


@dataclass(frozen=True, eq=False)
class Trace:
    folder: Path
    camera: Camera
    vehicle: Vehicle
    motion: Motion
    fingerprint: str  # the same wherever the trace is copied
    recorded_by: Camera | None = None  # if it was mounted otherwise than `camera`

    def seen_by(self, camera: Camera) -> "Trace":
        """This trace as a model's camera sees it: the same one, with its own crop and mounting."""
        own = self.recorded_by or self.camera
        if differences := unbridgeable(own, camera):
            raise TraceError(
                f"The camera of {self.folder} differs from the model's in {', '.join(differences)}. "
                "One model has one camera: use traces from one rig, and import a short or dark one "
                "with another's params.xml as --calibration."
            )
        remounted = set(camera.differences(own)) - {"region_of_interest"}
        return replace(self, camera=camera, recorded_by=own if remounted else None)


def video_of(fingerprint: str) -> str:
    """The part of a fingerprint that stays the same when a trace's tables are edited."""
    return fingerprint.partition("-")[0]


Places = str | Path | Iterable[str | Path]


def as_paths(places: Places) -> list[Path]:
    return [Path(place) for place in ([places] if isinstance(places, str | Path) else places)]


def find_traces(places: Places) -> list[Trace]:
    """Read each place, which is a trace or a folder of them at any depth."""
    traces: dict[str, Trace] = {}
    named = [each for given in as_paths(places) for each in _matching(given)]
    for place in [each for each in named if not each.is_file()] or named:  # drives/* may hold notes
        if not place.is_dir():
            raise TraceError(f"{place} is not a folder. Name a trace, or a folder of traces.")
        folders = _trace_folders(place)
        if not folders:
            raise TraceError(
                f"{place} holds no trace. A trace is a folder with {', '.join(REQUIRED_FILES)}."
            )
        for trace in map(read_trace, folders):
            # A copy would put the same road in both training and validation.
            traces.setdefault(trace.fingerprint, trace)
    return list(traces.values())


def _matching(place: Path) -> list[Path]:
    """A pattern such as drives/* comes unexpanded from Python, or from between quotes."""
    if place.exists():
        return [place]
    return sorted(map(Path, glob.glob(str(place)))) or [place]  # noqa: PTH207  (it may be absolute)


def _trace_folders(place: Path) -> list[Path]:
    found, visited = [], set()
    for folder, children, files in os.walk(place, followlinks=True):
        children[:] = sorted(child for child in children if not child.startswith((".", "__MACOSX")))
        if (real := os.path.realpath(folder)) in visited:
            children.clear()
        elif set(files) & set(REQUIRED_FILES):
            found.append(Path(folder))
        visited.add(real)
    return found


def read_trace(folder: Path) -> Trace:
    for name in REQUIRED_FILES:
        if not (folder / name).is_file():
            raise TraceError(
                f"{folder / name} is missing. A trace needs {', '.join(REQUIRED_FILES)}: "
                "add the file, or leave this folder out."
            )
    camera, vehicle = read_params(folder / PARAMS_FILE)
    pace = vehicle.slowest_speed / MIN_SPEED if vehicle.slowest_speed else vehicle.scale
    motion = _without_dropped(read_motion(folder, pace), folder / VIDEO_FILE)
    with (folder / VIDEO_FILE).open("rb") as file:
        # Its start and its size are enough to tell videos apart, without reading hours of them.
        video = file.read(1 << 20) + str(file.seek(0, os.SEEK_END)).encode()
    parts = (video, motion.times.tobytes() + motion.curvatures.tobytes())
    fingerprint = "-".join(hashlib.sha256(part).hexdigest()[:12] for part in parts)
    return Trace(folder, camera, vehicle, motion, fingerprint)


def _without_dropped(motion: Motion, video: Path) -> Motion:
    held = picture_numbers(*read_stamps(video), motion.frame_numbers, motion.times)
    # Those past the end are no drops: reading them says that the video is cut short.
    present = np.isin(motion.frame_numbers, held) | (motion.frame_numbers > held.max(initial=-1))
    kept = replace(motion, usable=motion.usable & present)
    if not kept.segments():
        raise TraceError(f"{video} has dropped nearly all of the usable frames. Leave it out.")
    return kept


def read_motion(folder: Path, pace: float = 1.0) -> Motion:
    """`pace` is the vehicle's speed as a share of a road car's."""
    times, numbers = read_series(folder / FRAMES_FILE, FRAME_COLUMNS, "frame_num")
    if numbers[0] < 0 or np.any(numbers % 1) or np.any(np.diff(numbers) <= 0):
        raise TraceError(
            f"{folder / FRAMES_FILE}: frame_num must be whole numbers that rise with time. "
            "List each of the video's frames once, in order."
        )
    speed_times, speeds = read_series(folder / SPEED_FILE, SPEED_COLUMNS, "speed")
    imu_times, yaw_rates = read_series(folder / IMU_FILE, IMU_COLUMNS, "rz")
    imu_speeds = np.interp(imu_times, speed_times, speeds)
    if (cornering := np.quantile(np.abs(yaw_rates * imu_speeds), 0.95)) > MAX_CORNERING:
        raise TraceError(
            f"{folder}: speed and yaw rate imply cornering at {cornering:.0f} m/s², which no tyre "
            f"can do. Give {IMU_FILE} in rad/s and {SPEED_FILE} in m/s."
        )
    curvatures = yaw_rates / np.maximum(imu_speeds, 1e-10)
    plausible = np.abs(curvatures) < MAX_CURVATURE / pace
    frame_speeds = np.interp(times, speed_times, speeds)

    usable = np.ones(len(times), bool)
    for passed, problem in (
        (
            covered(times, speed_times),
            f"{SPEED_FILE} covers none of the frames' times. Use one clock",
        ),
        (covered(times, imu_times), f"{IMU_FILE} covers none of the frames' times. Use one clock"),
        (
            frame_speeds > MIN_SPEED * pace,
            f"the car never exceeds {MIN_SPEED * pace:g} m/s. Give {SPEED_FILE} in m/s",
        ),
        (
            covered(times, imu_times[plausible]),
            f"no yaw rate is plausible. Give {IMU_FILE} in rad/s",
        ),
        (
            _well_labelled(folder / LABELS_FILE, times),
            f"{LABELS_FILE} marks no frame stable. Mend it",
        ),
    ):
        usable &= passed
        if not usable.any():
            raise TraceError(f"{folder}: {problem}, or leave this trace out.")
    for name, sample_times in ((SPEED_FILE, speed_times), (IMU_FILE, imu_times)):
        if lost := int(np.sum(~covered(times, sample_times) & ~np.isin(times, sample_times))):
            _log.warning(
                "%s does not cover %d of %d frames, which are left out",
                folder / name,
                lost,
                len(times),
            )
    frame_curvatures = np.interp(times, imu_times[plausible], curvatures[plausible])
    motion = Motion(numbers.astype(np.int64), times, frame_speeds, frame_curvatures, usable)
    if not motion.segments():
        raise TraceError(
            f"{folder / FRAMES_FILE}: no two usable frames lie within {MAX_GAP} s. "
            "Give times in seconds, with their fractions."
        )
    return motion


def covered(times: Floats, sample_times: Floats) -> Mask:
    """Which times lie among a sensor's samples, away from its dropouts."""
    if len(sample_times) < 2:
        return np.zeros(len(times), bool)
    after = np.searchsorted(sample_times, times).clip(1, len(sample_times) - 1)
    before_time, after_time = sample_times[after - 1], sample_times[after]
    near = (times > before_time - MAX_GAP) & (times < after_time + MAX_GAP)
    return np.asarray(near & (after_time - before_time <= MAX_SENSOR_GAP))


def _well_labelled(path: Path, times: Floats) -> Mask:
    """Which frames the optional labels call ordinary driving. Unlabelled frames are left out."""
    if not path.is_file():
        return np.ones(len(times), bool)
    good = [
        parse_number(row[0])
        for _, row in read_rows(path)
        if len(row) > len(_GOOD_LABELS)
        and all(
            re.search(label, cell, re.I) for label, cell in zip(_GOOD_LABELS, row[1:], strict=False)
        )
    ]
    nearest = np.searchsorted((times[1:] + times[:-1]) / 2, good)
    close = np.abs(times[nearest] - good) < MAX_GAP
    return np.isin(np.arange(len(times)), nearest[close])
