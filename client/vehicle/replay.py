"""A flight recording through another model, and where the two disagree."""

import datetime
import math
from array import array
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from ...runtime.arrays import Floats, Pixels
from ...runtime.command import MAX_STREAM_NAME, Command
from ...runtime.driver import Driver, Measured
from ...runtime.errors import RecordingError, SettingError
from ...runtime.figures import saved_figure
from ...runtime.safety import NOT_FINITE
from .recording import RecordedFrame, read_recording

TOLERANCE = 0.002  # 1/m: 0.2 m/s² at 10 m/s
_SAME_SPAN = 0.5  # s


class Disagreement(msgspec.Struct):
    """Neighbouring frames of one stream. The commands are those of the worst."""

    stream: str | None
    start: float  # s into the recording
    end: float
    frames: int
    difference: float | None  # 1/m; None where only one of the two gave a command
    recorded: Command
    replayed: Command


class ReplayResult(msgspec.Struct, frozen=True, kw_only=True):
    began: datetime.datetime
    frames: int
    unanswered: int  # further frames, which were late, broken or missing, and reached no model
    disagreeing: int
    tolerance: float
    rms_difference: float  # 1/m, where both gave a command
    largest_difference: float
    disagreements: list[Disagreement]
    recorded_with: list[Measured]
    replayed_with: Measured


@dataclass(frozen=True)
class Replay:
    result: ReplayResult
    curves: Floats  # rows of seconds, recorded and replayed curvature; NaN is no command
    worst_view: Pixels | None


def replay(recording: str | Path, driver: Driver, *, tolerance: float | None = None) -> Replay:
    """The frames keep their recorded times and ages, so the safety rules act as they did."""
    if tolerance is None:
        tolerance = TOLERANCE / driver.deployment.manifest.vehicle.scale
    if not 0 <= tolerance < math.inf:
        raise SettingError(f"tolerance must be zero or more, not {tolerance}")
    first, worst, worst_view, curves = 0, 0.0, None, array("d")
    unanswered = elapsed = latest = 0
    models: dict[str, Measured] = {}
    spans: list[Disagreement] = []
    latest_span: dict[str | None, Disagreement] = {}
    for frame in read_recording(Path(recording)):
        if frame.deployment.identity not in models:
            _check_same_camera(frame, driver, recording)
            models[frame.deployment.identity] = Measured.of(frame.deployment)
        first = first or frame.time
        elapsed += max(frame.time - (latest or first), 0)  # a later drive's clock may be behind
        stream, seconds, latest = _stream(frame), elapsed / 1e9, frame.time
        info = msgspec.structs.replace(frame.info, stream=stream)
        if frame.view is None or not (frame.command.fresh or frame.command.reason == NOT_FINITE):
            driver.streams.get(stream).miss(frame.command.reason, info)  # no model was asked
            unanswered += 1
            continue
        (command,) = driver.answer(frame.view[None], [info], realtime=False)
        old, new = (
            math.nan if c.curvature is None else c.curvature for c in (frame.command, command)
        )
        curves.extend((seconds, old, new))
        gap = abs(new - old)
        if gap > worst:
            worst, worst_view = gap, frame.view
        if not (gap > tolerance or command.usable != frame.command.usable):
            continue
        difference, span = None if math.isnan(gap) else gap, latest_span.get(stream)
        if span is None or seconds - span.end > _SAME_SPAN:
            span = Disagreement(
                info.stream, seconds, seconds, 0, difference, frame.command, command
            )
            spans.append(span)
            latest_span[stream] = span
        span.end, span.frames = seconds, span.frames + 1
        if gap > (span.difference or 0):
            span.difference, span.recorded, span.replayed = gap, frame.command, command
    if not curves:
        raise RecordingError(
            f"{recording} holds no frame that was steered on. Record a drive with --record."
        )
    rows = np.array(curves).reshape(-1, 3)
    gaps = rows[:, 2] - rows[:, 1]
    result = ReplayResult(
        began=datetime.datetime.fromtimestamp(first / 1e9, datetime.timezone.utc),
        frames=len(rows),
        unanswered=unanswered,
        disagreeing=sum(span.frames for span in spans),
        tolerance=tolerance,
        rms_difference=math.sqrt(np.nansum(gaps**2) / max(int(np.isfinite(gaps).sum()), 1)),
        largest_difference=worst,
        disagreements=spans,
        recorded_with=list(models.values()),
        replayed_with=Measured.of(driver.deployment),
    )
    return Replay(result, rows, worst_view)


def _stream(frame: RecordedFrame) -> str | None:
    """One name for a client's stream, since the replay is a single client."""
    if frame.info.stream is None or not frame.client:
        return frame.info.stream
    return f"{frame.client[:8]}/{frame.info.stream}"[-MAX_STREAM_NAME:]


def _check_same_camera(frame: RecordedFrame, driver: Driver, recording: str | Path) -> None:
    recorded, given = frame.deployment.manifest.camera, driver.deployment.manifest.camera
    if differences := recorded.differences(given):
        raise RecordingError(
            f"{recording} holds views of a camera that differs from this bundle's in "
            f"{', '.join(differences)}. Replay it through a bundle for the same camera and crop."
        )


def plot_replay(replayed: Replay, path: Path) -> None:
    result, (seconds, old, new) = replayed.result, replayed.curves.T
    with saved_figure(path, 10, 6) as figure:
        grid = figure.add_gridspec(5)
        curves = figure.add_subplot(grid[: 5 if replayed.worst_view is None else 3])
        # The recorded dots are larger, so that they still show where the two agree.
        for values, size, label in ((old, 7, "recorded"), (new, 3, "replayed")):
            curves.plot(seconds, values, ".", markersize=size, label=label)
        curves.broken_barh(
            [(span.start, max(span.end - span.start, 0.03)) for span in result.disagreements],
            (0, 1),
            transform=curves.get_xaxis_transform(),
            color="tab:red",
            alpha=0.12,
            label=f"over {result.tolerance:g} 1/m apart",
        )
        curves.set(xlabel="seconds", ylabel="curvature, 1/m (left is up)")
        curves.legend()
        if replayed.worst_view is not None:
            picture = figure.add_subplot(grid[3:])
            picture.axis("off")
            picture.imshow(replayed.worst_view)
            picture.set_title(
                f"The view on which they differ most, by {result.largest_difference:.4f} 1/m"
            )
