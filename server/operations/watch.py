"""What operators see of the frames: metrics, the live page's state, the log and the recording."""

import logging
import math
from collections import deque
from collections.abc import Sequence

import msgspec
import numpy as np
import prometheus_client as prometheus

from ...client.vehicle.recording import Recorder
from ...client.wire import TRANSPORTS
from ...runtime.arrays import Pixels
from ...runtime.camera import Camera
from ...runtime.command import Command, Status
from ...runtime.drawing import HALF_WIDTH, path_edges, path_points
from ...runtime.manifest import Manifest
from ...runtime.pictures import to_png
from ...runtime.poses import arc
from ..scheduling.core import Job, Model

_BUCKETS = (0.00025, 0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.033, 0.066, 0.15, 1.0)
_RECENT_FRAMES = 300
_FOLLOW_TIME = 1.0  # s of silence before the live page moves on to another stream
_LOG_INTERVAL = 1.0  # s between lines about frames that gave no command

_log = logging.getLogger(__name__)


class Live(msgspec.Struct):
    stream: str | None
    command: Command
    view: bytes  # PNG
    path: list[list[float]]  # the outline of the commanded path, in the view's pixels
    predicted: list[list[float]]  # the network's path, likewise
    speed: float | None
    silent_for: float  # s
    p50_ms: float
    p99_ms: float
    recent_ms: list[float]


class Watch:
    def __init__(self, recorder: Recorder | None = None) -> None:
        self._recorder = recorder
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        commands = prometheus.Counter(
            "steerline_commands", "Commands given", ("transport", "status"), registry=registry
        )
        seconds = prometheus.Histogram(
            "steerline_request_seconds",
            "From a real-time request's arrival to its reply",
            ("transport",),
            buckets=_BUCKETS,
            registry=registry,
        )
        self._commands = {
            (way, status): commands.labels(way, status) for way in TRANSPORTS for status in Status
        }
        self._seconds = {way: seconds.labels(way) for way in TRANSPORTS}
        self.swaps = prometheus.Counter(
            "steerline_swaps", "Bundles offered by SIGHUP", ("outcome",), registry=registry
        )
        self._model = prometheus.Info("steerline_model", "What is served", registry=registry)
        prometheus.Gauge(
            "steerline_unrecorded_frames", "Frames that the recorder had to drop", registry=registry
        ).set_function(lambda: recorder.dropped if recorder else 0)
        self._followed: tuple[Job, Pixels, Command] | None = None
        self._recent: deque[float] = deque(maxlen=_RECENT_FRAMES)
        self._logged_at, self._unlogged = -math.inf, 0

    def serving(self, model: Model) -> None:
        self._model.info(summary(model))

    def __call__(
        self, job: Job, views: Pixels, commands: Sequence[Command], model: Model, seconds: float
    ) -> None:
        for command in commands:
            self._commands[job.transport, command.status].inc()
        if commands:
            self._follow(job, views[0], commands[0], seconds)
        if not job.realtime:
            return
        self._seconds[job.transport].observe(seconds)
        for view, info, command in zip(views, job.infos, commands, strict=True):
            if self._recorder is not None:
                self._recorder.add(model.description, view, info, command, job.client)
            if not command.fresh:
                self._log_miss(job, info.stream, command)

    def _follow(self, job: Job, view: Pixels, command: Command, seconds: float) -> None:
        if self._followed is not None:
            last = self._followed[0]
            if (last.client, last.infos[0].stream) != (job.client, job.infos[0].stream):
                if job.arrived - last.arrived < _FOLLOW_TIME and job.paced <= last.paced:
                    return
                self._recent.clear()
        self._followed = job, view, command
        self._recent.append(1000 * seconds / len(job.infos))

    def _log_miss(self, job: Job, stream: str | None, command: Command) -> None:
        self._unlogged += 1
        if job.arrived - self._logged_at >= _LOG_INTERVAL:
            fields = {"stream": stream, "frame_id": command.frame_id, "status": command.status}
            fields |= {"reason": command.reason, "frames": self._unlogged}
            _log.warning("no command", extra={"fields": fields})
            self._logged_at, self._unlogged = job.arrived, 0

    def live(self, now: float, manifest: Manifest) -> Live | None:
        recent = list(self._recent)
        if self._followed is None or not recent:
            return None
        job, view, command = self._followed
        p50, p99 = np.percentile(recent, (50, 99)).tolist()
        info = job.infos[0]
        return Live(
            info.stream,
            command,
            to_png(view),
            _outline(command, manifest),
            _predicted(command, manifest.camera),
            info.speed,
            now - job.arrived,
            p50,
            p99,
            recent,
        )


def _outline(command: Command, manifest: Manifest) -> list[list[float]]:
    if command.curvature is None:
        return []
    camera, scale = manifest.camera, manifest.vehicle.scale
    path = arc(np.array(command.curvature), scale * np.arange(1, 25.5, 0.5))
    left, right = path_edges(camera, path, scale * HALF_WIDTH, camera.view_to_frame())
    return list(np.vstack([left, right[::-1]]).round(1).tolist())


def _predicted(command: Command, camera: Camera) -> list[list[float]]:
    if command.path is None:
        return []
    return list(path_points(camera, command.path, camera.view_to_frame()).round(1).tolist())


def summary(model: Model) -> dict[str, str]:
    served = model.description
    return {
        "architecture": served.manifest.provenance.architecture,
        "engine": served.engine.name,
        "precision": served.engine.precision,
        "checksum": served.checksum,
    }
