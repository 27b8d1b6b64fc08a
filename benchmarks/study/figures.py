"""The paper's three figures, and crashes against latency."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from ...runtime.progress import Progress
from ...runtime.storage import staged_file
from ...sim_bridge import Placement, Road, ViewSynthesis
from .drives import Drives
from .findings import Standing
from .protocol import CONVOLUTIONAL, OTHER, PATCH_BASED
from .results import Search

SAMPLES_FILE = "conditions.jpg"
_COLOURS = {CONVOLUTIONAL: "#0072b2", PATCH_BASED: "#d55e00", OTHER: "#009e73"}
_SAMPLES = 3
_LOSS = "validation loss (10⁻⁶/m²)"
# Where a name may stand, as a direction from its marker, in order of preference.
_SIDES = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1))


def _save(figure: Figure, path: Path) -> None:
    with staged_file(path) as partial:
        figure.savefig(partial, dpi=110)


def draw_samples(drives: Drives, path: Path, progress: Progress) -> None:
    figure = Figure((9, 0.2 + 0.9 * len(drives.test)), layout="constrained")
    camera = drives.training_traces[0].camera
    rows = figure.subplots(len(drives.test), squeeze=False)[:, 0]
    for axes, (condition, traces) in zip(rows, drives.test.items(), strict=True):
        road = Road([trace.seen_by(camera) for trace in traces])
        frames = (np.arange(_SAMPLES) + 0.5) / _SAMPLES * len(road.distances)
        placed = Placement(road.distances[frames.astype(int)], *np.zeros((2, _SAMPLES)))
        views = ViewSynthesis(road, progress).views(placed)
        axes.imshow(
            np.hstack(list(np.pad(views, ((0, 0), (0, 0), (0, 3), (0, 0)), constant_values=255)))
        )
        name = condition + "\n(new)" * (condition not in drives.training)
        axes.set_ylabel(name, rotation=0, ha="right", va="center", parse_math=False)
        axes.set(xticks=[], yticks=[], frame_on=False)
    _save(figure, path)


def _log_axis(axis: Axis) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 4, 5, 7)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def _crashes_against(
    figure: Figure,
    axes: Axes,
    models: Sequence[Standing],
    xs: Sequence[float],
    areas: Sequence[float],
) -> None:
    for each, x, area in zip(models, xs, areas, strict=True):
        colour = _COLOURS[each.row.kind]
        face = colour if each.sound else "none"
        axes.scatter(x, each.unseen_rate, area, face, edgecolors=colour, alpha=0.75, zorder=3)
    axes.set(xscale="log", ylabel="crashes in new conditions")
    axes.margins(0.12, 0.08)
    axes.set_ylim(bottom=-0.04 * axes.get_ylim()[1])
    _log_axis(axes.xaxis)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(alpha=0.25)
    keys = [
        Line2D([], [], marker="o", ls="", color=colour, label=kind)
        for kind, colour in _COLOURS.items()
        if any(each.row.kind == kind for each in models)
    ]
    if not all(each.sound for each in models):
        keys.append(
            Line2D([], [], marker="o", ls="", color="grey", mfc="none", label="under-trained")
        )
    keys += axes.get_legend_handles_labels()[0]  # type: ignore[arg-type]
    figure.legend(handles=keys, loc="outside upper center", ncols=4, frameon=False)
    _name_markers(figure, axes, models, xs, areas)


def _name_markers(
    figure: Figure,
    axes: Axes,
    models: Sequence[Standing],
    xs: Sequence[float],
    areas: Sequence[float],
) -> None:
    """Each name takes the side of its marker where it covers least, inside the frame."""
    figure.draw_without_rendering()
    places = [(x, each.unseen_rate) for each, x in zip(models, xs, strict=True)]
    radii = np.sqrt(areas) / 2
    centres, reach = axes.transData.transform(places), radii[:, None] * figure.dpi / 72
    taken = np.hstack([centres - reach, centres + reach])
    for line in axes.lines:
        corners = axes.transData.transform(line.get_path().vertices)
        ends = np.stack([corners[:-1], corners[1:]])
        taken = np.vstack([taken, np.hstack([ends.min(axis=0) - 2, ends.max(axis=0) + 2])])
    for each, place, radius in zip(models, places, radii, strict=True):
        tried = []
        for across, up in _SIDES:
            gap = (radius + 2) / np.hypot(across, up)
            name = axes.annotate(
                each.row.architecture,
                place,
                (across * gap, up * gap),
                textcoords="offset points",
                ha=("center", "left", "right")[across],
                va=("center", "bottom", "top")[up],
                fontsize=8,
                bbox={"color": "white", "alpha": 0.8, "pad": 0},
                zorder=2.5,
                in_layout=False,
                parse_math=False,
            )
            box = np.array(name.get_window_extent().extents)
            shared = np.minimum(taken[:, 2:], box[2:]) - np.maximum(taken[:, :2], box[:2])
            outside = max(axes.bbox.x0 - box[0], box[2] - axes.bbox.x1, 0) * (box[3] - box[1])
            tried.append((shared.clip(0).prod(axis=1).sum() + outside, box, name))
        _, box, kept = min(tried, key=lambda attempt: attempt[0])
        taken = np.vstack([taken, box])
        for _, _, name in tried:
            name.set_visible(name is kept)


def draw_loss_against_crashes(models: Sequence[Standing], path: Path) -> None:
    figure = Figure((9, 5), layout="constrained")
    axes = figure.subplots()
    axes.set_xlabel(f"{_LOSS}; a marker's area follows the parameters")
    losses = [1e6 * (each.row.validation_loss or 0) for each in models]
    _crashes_against(
        figure, axes, models, losses, [15 + each.row.parameters / 1e5 for each in models]
    )
    _save(figure, path)


def draw_latency_against_crashes(models: Sequence[Standing], path: Path) -> None:
    """`models` were timed on one machine."""
    figure = Figure((9, 5), layout="constrained")
    axes = figure.subplots()
    axes.set_xlabel("frame in to command out (ms, p50)")
    times = [each.row.latency.p50_ms for each in models if each.row.latency]
    best = sorted(
        (time, each.unseen_rate)
        for each, time in zip(models, times, strict=True)
        if each.best_trade_off
    )
    if best:
        ring = {"marker": "o", "markersize": 13, "mfc": "none", "drawstyle": "steps-post"}
        axes.plot(*zip(*best, strict=True), color="black", lw=1, label="best trade-offs", **ring)  # type: ignore[arg-type]
    _crashes_against(
        figure, axes, models, times, [150 if each.best_trade_off else 50 for each in models]
    )
    _save(figure, path)


def draw_searches(searches: Sequence[Search], under_trained: Collection[str], path: Path) -> None:
    figure = Figure((9, 1.2 + 0.45 * len(searches)), layout="constrained")
    axes = figure.subplots()
    names = []
    for place, search in enumerate(searches):
        losses = [1e6 * each.validation_loss for each in search.trials if each.validation_loss]
        colour, diverged = _COLOURS[search.kind], len(search.trials) - len(losses)
        axes.boxplot(
            losses,
            positions=[place],
            whis=(0, 100),
            orientation="horizontal",
            widths=0.6,
            medianprops={"color": colour},
        )
        axes.plot(losses, [place] * len(losses), "o", color=colour, alpha=0.6, label=search.kind)
        notes = f"\n({diverged} diverged)" * bool(diverged)
        names.append(
            search.architecture
            + notes
            + "\n(under-trained)" * (search.architecture in under_trained)
        )
    axes.set_yticks(range(len(searches)), names, parse_math=False)
    axes.set(xscale="log", xlabel=_LOSS, ylim=(len(searches) - 0.5, -0.5))
    _log_axis(axes.xaxis)
    axes.grid(axis="x", alpha=0.25)
    keys = {label: key for key, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(keys.values(), keys, loc="outside upper center", ncols=3, frameon=False)
    _save(figure, path)
