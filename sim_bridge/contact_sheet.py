"""One picture of a trace: what the model will see, where the car went, and whether the two agree."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from ..runtime.drawing import HALF_WIDTH, path_edges
from ..runtime.figures import saved_figure
from ..traces import Trace
from ..traces.picture_motion.turning import SeenTurning
from ..traces.video import read_frames
from . import Placement, Road

ROWS, COLUMNS = 2, 3
_REACH = 40.0  # m, for a road car
_PATH, _REGION, _SEEN = "#28c8ff", "#ffd400", "#d55e00"


def sheet_names(traces: Sequence[Trace], places: Sequence[Path]) -> list[str]:
    """After each trace's path below the place that was named, and all different."""
    names: dict[str, str] = {}  # by their lower case, since some disks ignore case
    for trace in traces:
        above = next((each for each in places if trace.folder.is_relative_to(each)), trace.folder)
        stem = "-".join(trace.folder.relative_to(above).parts) or trace.folder.resolve().name
        candidates = itertools.chain([stem], (f"{stem}-{count}" for count in itertools.count(2)))
        name = next(each for each in candidates if each.lower() not in names)
        names[name.lower()] = name
    return list(names.values())


def write_sheet(trace: Trace, seen: SeenTurning, path: Path) -> None:
    camera, motion, road = trace.camera, trace.motion, Road([trace])
    height = 12 / COLUMNS * camera.height / camera.width + 0.3
    with saved_figure(path, 12, ROWS * height + 4.2) as figure:
        grid = figure.add_gridspec(ROWS + 2, COLUMNS, height_ratios=[height] * ROWS + [1.3, 2.2])
        for place, frame in enumerate(_samples(road)):
            _draw_frame(figure.add_subplot(grid[divmod(place, COLUMNS)]), road, frame)

        # Pauses are cut out, or hours between two drives would leave no room for either.
        elapsed = np.cumsum(np.diff(motion.times, prepend=motion.times[0]).clip(max=1))
        speed = figure.add_subplot(grid[ROWS, :])
        speed.plot(elapsed, motion.speeds, color="0.75", label="left out")
        speed.plot(elapsed, np.where(motion.usable, motion.speeds, np.nan), color="#0072b2")
        speed.set(
            ylabel="speed, m/s", ylim=(min(0, motion.speeds.min()), 1.1 * motion.speeds.max())
        )
        if not motion.usable.all():
            speed.legend(frameon=False)
        turning = figure.add_subplot(grid[ROWS + 1, :], sharex=speed)
        turning.plot(
            elapsed,
            np.where(motion.usable, motion.curvatures, np.nan),
            color="#0072b2",
            label="the trace's",
        )
        if seen.known.any():
            rates = np.where(seen.known, seen.mean_rates(seen.turns, 0.15), np.nan)
            pictured = rates / np.where(seen.known, motion.speeds, 1.0)
            turning.plot(elapsed, pictured, color=_SEEN, lw=1, label="from the picture")
        turning.set(xlabel="seconds of recording", ylabel="curvature, 1/m (left is up)")
        turning.legend(frameon=False, ncols=2)
        for axes in (speed, turning):
            axes.grid(alpha=0.3)
        figure.suptitle(
            f"{trace.folder.resolve().name}: the model's region in yellow, the driven path in "
            "blue, the horizon dotted",
            parse_math=False,
        )


def _samples(road: Road) -> list[int]:
    """From the sharpest right bend to the sharpest left, of frames that have road ahead of them."""
    room = road.ends[road.stretch_index] - road.distances
    frames = np.flatnonzero(room >= min(_REACH * road.vehicle.scale, room.max() / 2))
    bends = road.pursuit_curvature(
        Placement.on_path(road.distances[frames]), max(room[frames].min() / 2, 0.01)
    )
    places = (np.linspace(0.01, 0.99, ROWS * COLUMNS) * len(frames)).astype(int)
    return sorted(set(frames[np.argsort(bends)[places]].tolist()))


def _draw_frame(axes: Axes, road: Road, frame: int) -> None:
    camera, scale, roi = road.camera, road.vehicle.scale, road.camera.region_of_interest
    (picture,) = read_frames(road.traces[0], road.frame_numbers[frame : frame + 1])
    axes.imshow(picture, extent=(-0.5, camera.width - 0.5, camera.height - 0.5, -0.5))
    start = road.distances[frame]
    along = np.linspace(
        start, min(start + _REACH * scale, road.ends[road.stretch_index[frame]]), 80
    )
    driven = road.path_pose(along).seen_from(road.poses.take(np.array([frame])))
    for edge in path_edges(camera, driven, HALF_WIDTH * scale):
        axes.plot(*edge.T, color=_PATH, lw=1.5)
    axes.add_patch(
        Rectangle((roi.left - 0.5, roi.top - 0.5), roi.width, roi.height, fill=False, color=_REGION)
    )
    axes.axhline(camera.horizon(), color="white", ls=":", lw=1)
    axes.set(xlim=(-0.5, camera.width - 0.5), ylim=(camera.height - 0.5, -0.5))
    axes.set_title(
        f"frame {road.frame_numbers[frame]}: {road.curvatures[frame]:+.4f} 1/m", fontsize="small"
    )
    axes.axis("off")
