"""The flight recorder: each view and its command, in MCAP files that never outgrow their budget."""

import contextlib
import datetime
import logging
import queue
import re
import struct
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from mcap import records
from mcap.exceptions import EndOfFile, InvalidMagic
from mcap.stream_reader import StreamReader
from mcap.writer import Writer

from ...runtime.arrays import Pixels
from ...runtime.camera import VIEW_SHAPE
from ...runtime.command import Command, FrameInfo
from ...runtime.driver import Deployment
from ...runtime.errors import MALFORMED, FrameError, RecordingError
from ...runtime.pictures import decode_picture, to_png

RECORDING_FORMAT = 1
DEFAULT_MEGABYTES = 2000
# Numbered, since a board with no battery starts each day in the same past.
_FILE_NAME = re.compile(r"flight-(?:(\d+)-)?\d{8}T\d{6}\.\d{6}Z\.mcap")
_PARTS = 16  # files in a full budget; the oldest goes as a whole
_MIN_MEGABYTES = 2
_BACKLOG = 512  # frames
_WRITE_INTERVAL = 0.25  # s; the most that a kill can lose
_MAX_RECORD_BYTES = 64 << 20
_MODEL, _VIEW, _COMMAND = "/model", "/view", "/command"

_log = logging.getLogger(__name__)


class _Model(msgspec.Struct):
    format_version: int
    deployment: dict[str, Any]


class _Time(msgspec.Struct):
    sec: int
    nsec: int


class _Picture(msgspec.Struct):
    """Foxglove's CompressedImage, so that its viewers show it."""

    timestamp: _Time
    frame_id: str
    data: bytes
    format: str


class _Step(msgspec.Struct):
    client: str
    frame: FrameInfo
    command: Command


_TOPICS = {
    _MODEL: ("steerline.Model", _Model),
    _VIEW: ("foxglove.CompressedImage", _Picture),
    _COMMAND: ("steerline.Step", _Step),
}


@dataclass(frozen=True)
class RecordedFrame:
    time: int  # ns since 1970
    deployment: Deployment
    view: Pixels | None  # None: a frame was due and did not come
    info: FrameInfo
    command: Command
    client: str


def _files(folder: Path) -> list[tuple[int, Path]]:
    """With their numbers, oldest first."""
    names = ((_FILE_NAME.fullmatch(path.name), path) for path in folder.iterdir())
    return sorted((int(name[1] or 0), path) for name, path in names if name)


class _Part:
    """One file, which can be read without the others."""

    def __init__(self, folder: Path) -> None:
        moment = datetime.datetime.now(datetime.timezone.utc)
        number = 1 + max((number for number, _ in _files(folder)), default=0)
        self._path = folder / f"flight-{number:06}-{moment:%Y%m%dT%H%M%S.%f}Z.mcap"
        self.file, self._holds_frames = self._path.open("xb"), False
        self.writer, self._identity = Writer(self.file), ""
        self.writer.start()
        self._channels = {}
        for topic, (name, kind) in _TOPICS.items():
            _, parts = msgspec.json.schema_components([kind])
            described = msgspec.json.encode(parts.pop(kind.__name__) | {"$defs": parts})
            schema = self.writer.register_schema(name, "jsonschema", described)
            self._channels[topic] = self.writer.register_channel(topic, "json", schema)

    def write(self, frame: RecordedFrame) -> None:
        messages: dict[str, object] = {}
        if frame.deployment.identity != self._identity:
            self._identity = frame.deployment.identity
            messages[_MODEL] = _Model(RECORDING_FORMAT, msgspec.to_builtins(frame.deployment))
        if frame.view is not None:
            stamp = _Time(*divmod(frame.time, 10**9))
            messages[_VIEW] = _Picture(stamp, frame.info.stream or "", to_png(frame.view), "png")
        messages[_COMMAND] = _Step(frame.client, frame.info, frame.command)
        for topic, message in messages.items():
            data = msgspec.json.encode(message)
            self.writer.add_message(self._channels[topic], frame.time, data, frame.time)

    def flush(self) -> None:
        self.writer.flush()
        self._holds_frames = True

    def close(self) -> None:
        with self.file:
            self.writer.finish()

    def abandon(self) -> None:
        with contextlib.suppress(OSError):
            self.file.close()
        if not self._holds_frames:
            with contextlib.suppress(OSError):
                self._path.unlink()


class Recorder:
    """`add` only queues. If the disk is slow or full, frames go unrecorded and the steering goes on."""

    def __init__(self, folder: Path, megabytes: int = DEFAULT_MEGABYTES) -> None:
        if megabytes < _MIN_MEGABYTES:
            raise RecordingError(f"Allow the recording at least {_MIN_MEGABYTES} MB.")
        folder.mkdir(parents=True, exist_ok=True)
        self.dropped = 0
        self._folder, self._budget = folder, megabytes * 10**6
        self._frames: queue.SimpleQueue[RecordedFrame] = queue.SimpleQueue()
        tempfile.TemporaryFile(dir=folder).close()  # so that a folder we cannot write to fails now
        self._part: _Part | None = None  # nothing is made or deleted before the first frame
        self._wall_offset = time.time_ns() - time.monotonic_ns()
        self._stopping, self._failing = threading.Event(), False
        self._thread = threading.Thread(target=self._keep_writing, daemon=True)
        self._thread.start()

    def add(
        self,
        deployment: Deployment,
        view: Pixels | None,
        info: FrameInfo,
        command: Command,
        client: str = "",
    ) -> None:
        if self._frames.qsize() >= _BACKLOG:
            self.dropped += 1
            return
        own = None if view is None else view.copy()
        now = time.monotonic_ns()
        self._wall_offset = max(self._wall_offset, time.time_ns() - now)  # it never steps back
        self._frames.put(
            RecordedFrame(now + self._wall_offset, deployment, own, info, command, client)
        )

    def _keep_writing(self) -> None:
        stopping = False
        while not stopping:
            stopping = self._stopping.wait(_WRITE_INTERVAL)
            waiting = [self._frames.get() for _ in range(self._frames.qsize())]
            try:
                self._write(waiting, last=stopping)
            except OSError as problem:
                if not self._failing:
                    _log.error(
                        "The recorder cannot write to %s: %s", self._folder, problem.strerror
                    )
                if self._part is not None:
                    self._part.abandon()
                self._part, self._failing = None, True
                self.dropped += len(waiting)

    def _write(self, frames: list[RecordedFrame], *, last: bool) -> None:
        for count, frame in enumerate(frames, 1):
            if self._part is None:
                self._make_room()
                self._part = _Part(self._folder)
            self._part.write(frame)
            if count % 8 == 0 or count == len(frames):
                self._part.flush()
                self._failing = False
                if self._part.file.tell() > self._budget / _PARTS:
                    self._part.close()
                    self._part = None
        if last and self._part is not None:
            self._part.close()

    def _make_room(self) -> None:
        """Leaves enough for one more part, and the frames by which it overshoots."""
        room = self._budget - self._budget / _PARTS - _MIN_MEGABYTES * 10**6 / 4
        for _, path in reversed(_files(self._folder)):
            room -= path.stat().st_size
            if room < 0:
                path.unlink()

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._thread.join()


def read_recording(place: Path) -> Iterator[RecordedFrame]:
    """From one file, or a recorder's folder. A file that a kill cut short gives what it holds."""
    paths = [path for _, path in _files(place)] if place.is_dir() else [place]
    if not paths:
        raise RecordingError(f"{place} holds no recording. Name the folder given to --record.")
    for path in paths:
        with path.open("rb") as file:
            yield from _frames(path, file)


def _messages(path: Path, file: BinaryIO) -> Iterator[tuple[str, Any]]:
    topics = {}
    try:
        reader = StreamReader(file, validate_crcs=True, record_size_limit=_MAX_RECORD_BYTES)
        for record in reader.records:
            if isinstance(record, records.Channel):
                topics[record.id] = record.topic
            elif isinstance(record, records.Message):
                yield topics[record.channel_id], record
    except InvalidMagic:
        raise RecordingError(f"{path} is not an MCAP file. Name what --record wrote.") from None
    except Exception as problem:  # MCAP's reader lets through whatever its decompressors raise
        if file.read(1) and not isinstance(problem, EndOfFile | struct.error):
            raise RecordingError(f"{path} is damaged: {problem}. Copy it again.") from None
        _log.warning("%s was cut short. What it holds is used.", path)


def _frames(path: Path, file: BinaryIO) -> Iterator[RecordedFrame]:
    deployment = view = None
    try:
        for topic, message in _messages(path, file):
            if topic == _MODEL:
                model = msgspec.json.decode(message.data, type=_Model)
                if model.format_version > RECORDING_FORMAT:
                    raise RecordingError(f"{path} is of a newer format. Upgrade Steerline.")
                deployment = msgspec.convert(model.deployment, Deployment)
            elif deployment is None:
                raise msgspec.DecodeError(f"{topic} comes before {_MODEL}")
            elif topic == _VIEW:
                view = decode_picture(msgspec.json.decode(message.data, type=_Picture).data)
                if view.shape != VIEW_SHAPE:
                    raise msgspec.DecodeError("a view is not a 48×160 PNG")
            elif topic == _COMMAND:
                step = msgspec.json.decode(message.data, type=_Step)
                yield RecordedFrame(
                    message.log_time, deployment, view, step.frame, step.command, step.client
                )
                view = None
    except (FrameError, *MALFORMED) as problem:
        raise RecordingError(f"{path} is not a Steerline recording: {problem}.") from None
