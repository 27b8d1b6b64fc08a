"""Donkeycar's tubs: a JSON file for each record (v1), or catalogues of JSON lines (v2)."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from ...runtime.arrays import Floats, Mask
from ...runtime.errors import MALFORMED, TraceError
from ..tables import bounded_lines, parse_time
from .log import BROKEN_LINE, Entry, Log, of_image_files, on_one_clock
from .names import by_number
from .options import ImportOptions
from .pictures import Decoder, inside, own_files
from .series import Series

PRESET = ImportOptions(
    units="normalised",
    positive="right",
    full_lock=23.0,
    speed_units="m/s",
    speed=1.0,
    wheelbase=0.26,
    steering_ratio=1.0,
    scale=0.1,
    fov=100.0,
    camera_height=0.16,
    horizon=0.3,
)
USUAL_RATE = 20.0
_QUICKEST_FRAME = 0.008  # s; records closer than this were stamped when they were copied
_COASTING = 5  # records
_IDLE = 0.05  # of full throttle; a stick seldom rests at exactly 0
_WIRED_BACKWARDS = 3  # times as many records with a negative throttle as with a positive one
_V1_RECORD = re.compile(r"record_(\d+)\.json")


class _Record(msgspec.Struct):
    image: str = msgspec.field(name="cam/image_array")
    angle: float = msgspec.field(name="user/angle")
    throttle: float | None = msgspec.field(name="user/throttle", default=None)
    mode: str | None = msgspec.field(name="user/mode", default=None)
    pilot_angle: float | None = msgspec.field(name="pilot/angle", default=None)
    pilot_throttle: float | None = msgspec.field(name="pilot/throttle", default=None)
    speed: float | None = msgspec.field(name="enc/speed", default=None)
    index: int = msgspec.field(name="_index", default=-1)
    stamp: float | None = msgspec.field(name="_timestamp_ms", default=None)
    milliseconds: float | None = None
    timestamp: str | float | None = None

    def row(self) -> Entry:
        counted = self.milliseconds if self.stamp is None else self.stamp
        time = parse_time(str(self.timestamp)) if counted is None else counted / 1000
        # While the autopilot steers, user/angle is only where the idle stick rests.
        angle = self.angle if self.mode in (None, "user") else self.pilot_angle
        speed = math.nan if self.speed is None else self.speed
        return Entry(self.index, time, math.nan if angle is None else angle, speed, self.image)

    def throttle_in_force(self) -> float | None:
        return self.pilot_throttle if self.mode == "local" else self.throttle


class _Manifest(msgspec.Struct):
    paths: list[str] | None = None  # the catalogues; any others are left from an earlier tub
    deleted_indexes: set[int] = set()


def recognise(source: Path) -> Path | None:
    if source.name in ("manifest.json", "meta.json"):
        source = source.parent
    if not source.is_dir():
        return None
    records = any(source.glob("record_*.json")) or any(source.glob("catalog_*.catalog"))
    return source if records else None


def read(tub: Path, options: ImportOptions) -> Log:
    skipped: Counter[str] = Counter()
    manifest = _manifest(tub)
    records = sorted(_records(tub, manifest, skipped), key=lambda record: record.index)
    if not records and not skipped[BROKEN_LINE]:
        raise TraceError(f"{tub} has no records but deleted ones. Name another tub.")
    rows = [record.row() for record in records]
    steps = np.diff([row.time for row in rows if math.isfinite(row.time)])
    untimed = not options.rate and not (len(steps) and np.median(steps) >= _QUICKEST_FRAME)
    rate = USUAL_RATE if untimed else options.rate
    rows = on_one_clock(rows, tub, rate, skipped)
    log = of_image_files("Donkeycar tub", PRESET, rows, tub, Decoder(options, []), skipped)
    if untimed:
        log.notes.append(f"It has no capture times, so --rate {USUAL_RATE:g} is assumed.")
    if manifest.paths is not None:
        present = {path.name for path in tub.glob("[!.]*.catalog")}
        for names, problem in (
            (present - set(manifest.paths), "Its manifest does not list {}, left out here."),
            (set(manifest.paths) - present, "Its manifest lists {}, which it lacks."),
        ):
            log.notes += [problem.format(", ".join(sorted(names, key=by_number)))] * bool(names)
    throttles = {record.index: record.throttle_in_force() for record in records}
    _add_throttle(log, rows, np.array([throttles[row.number] for row in rows], float))
    return log


def _add_throttle(log: Log, rows: list[Entry], throttles: Floats) -> None:
    """`throttles` are NaN where a record has none, and such a record counts as driven."""
    times, known = np.array([row.time for row in rows]), np.isfinite(throttles)
    if not throttles[known].any():
        return
    idle = min(_IDLE, np.abs(throttles[known]).max() / 5)
    if np.sum(throttles < -idle) > _WIRED_BACKWARDS * np.sum(throttles > idle):
        throttles = -throttles
        log.notes.append("Its throttle is nearly always negative, so that is taken as forwards.")
    forwards = _rolling(~known | (throttles > idle))
    if log.speed is None:
        log.throttle = Series(times[known], throttles[known])
        log.moving = Series(times, forwards.astype(float))
    elif log.speed.values.min() >= 0:  # most encoders count up whichever way the wheels turn
        log.moving = Series(times, (forwards | ~_rolling(throttles < -idle)).astype(float))


def _rolling(driven: Mask) -> Mask:
    """A car rolls on for a moment after the throttle, and right through a short lift of it."""
    places = np.arange(len(driven))
    since = places - np.maximum.accumulate(np.where(driven, places, -np.inf))
    until = np.minimum.accumulate(np.where(driven, places, np.inf)[::-1])[::-1] - places
    begun_in_a_lift = places + until <= _COASTING
    return np.asarray((since <= _COASTING) | (since + until <= 2 * _COASTING + 1) | begun_in_a_lift)


def _records(tub: Path, manifest: _Manifest, skipped: Counter[str]) -> Iterator[_Record]:
    for number, text in _texts(tub, manifest.paths):
        try:
            record = msgspec.json.decode(text.decode("utf-8-sig"), type=_Record, strict=False)
        except MALFORMED:
            skipped[BROKEN_LINE] += 1
            continue
        record.index = record.index if number is None else number
        if record.index in manifest.deleted_indexes:
            skipped["deleted records"] += 1
        else:
            yield record


def _texts(tub: Path, catalogues: list[str] | None) -> Iterator[tuple[int | None, bytes]]:
    for path in own_files(tub):
        if match := _V1_RECORD.fullmatch(path.name):
            yield int(match[1]), path.read_bytes()
        elif path.suffix == ".catalog" and (catalogues is None or path.name in catalogues):
            with path.open(encoding="latin-1") as file:  # bytes, so that damage spoils one line
                lines = (line.encode("latin-1") for line in bounded_lines(file))
                yield from ((None, line) for line in lines if line.strip())


def _manifest(tub: Path) -> _Manifest:
    if inside(tub, path := tub / "manifest.json"):
        try:
            lines = [line for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
            _, _, _, _, last = lines  # with any more or fewer, it could be another line
            return msgspec.json.decode(last, type=_Manifest, strict=False)
        except (ValueError, *MALFORMED):
            raise TraceError(
                f"{path} is damaged, so the deleted records are unknown. Copy it again, or remove "
                "it to import them all."
            ) from None
    if inside(tub, path := tub / "exclude.json"):
        return _Manifest(deleted_indexes=set(map(int, re.findall(rb"\d+", path.read_bytes()))))
    return _Manifest()
