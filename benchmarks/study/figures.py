"""The paper's three figures, and crashes against latency."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import textalloc
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from ...runtime.figures import saved_figure
from ...runtime.progress import Progress
from ...sim_bridge import Placement, Road, ViewSynthesis
from .findings import Standing
from .protocol import CONVOLUTIONAL, OTHER, PATCH_BASED
from .results import Search
from .traces import StudyTraces

SAMPLES_FILE = "conditions.jpg"
_COLOURS = {CONVOLUTIONAL: "#0072b2", PATCH_BASED: "#d55e00", OTHER: "#009e73"}
_SAMPLES = 3
_LOSS = "validation loss (10⁻⁶/m²)"


def draw_samples(drives: StudyTraces, path: Path, progress: Progress) -> None:
    with saved_figure(path, 9, 0.2 + 0.9 * len(drives.test), dpi=110) as figure:
        camera = drives.training_traces[0].camera
        rows = figure.subplots(len(drives.test), squeeze=False)[:, 0]
        for axes, (condition, traces) in zip(rows, drives.test.items(), strict=True):
            road = Road([trace.seen_by(camera) for trace in traces])
            frames = (np.arange(_SAMPLES) + 0.5) / _SAMPLES * len(road.distances)
            placed = Placement.on_path(road.distances[frames.astype(int)])
            views = ViewSynthesis(road, progress).views(placed)
            axes.imshow(
                np.hstack(
                    list(np.pad(views, ((0, 0), (0, 0), (0, 3), (0, 0)), constant_values=255))
                )
            )
            name = condition if condition in drives.training else f"{condition}\n(new)"
            axes.set_ylabel(name, rotation=0, ha="right", va="center", parse_math=False)
            axes.set(xticks=[], yticks=[], frame_on=False)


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
    rates, colours = (
        [each.unseen_rate for each in models],
        [_COLOURS[each.row.kind] for each in models],
    )
    faces = [
        colour if each.sound else "white" for each, colour in zip(models, colours, strict=True)
    ]
    markers = axes.scatter(xs, rates, areas, faces, edgecolors=colours, alpha=0.75, zorder=3)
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
    figure.draw_without_rendering()  # so that the names are placed in the final layout
    lines = [np.transpose(line.get_path().vertices) for line in axes.lines]
    textalloc.allocate(
        axes,
        xs,
        rates,
        [each.row.architecture for each in models],
        scatter_plot=markers,
        x_lines=[x for x, _ in lines] or None,
        y_lines=[y for _, y in lines] or None,
        textsize=8,
        linecolor="grey",
        linewidth=0.5,
        parse_math=False,
    )


def draw_loss_against_crashes(models: Sequence[Standing], path: Path) -> None:
    with saved_figure(path, 9, 5, dpi=110) as figure:
        axes = figure.subplots()
        axes.set_xlabel(f"{_LOSS}; a marker's area follows the parameters")
        losses = [1e6 * (each.row.validation_loss or 0) for each in models]
        _crashes_against(
            figure, axes, models, losses, [15 + each.row.parameters / 1e5 for each in models]
        )


def draw_latency_against_crashes(models: Sequence[Standing], path: Path) -> None:
    """`models` were timed on one machine."""
    with saved_figure(path, 9, 5, dpi=110) as figure:
        axes = figure.subplots()
        axes.set_xlabel("frame in to command out (ms, p50)")
        times = [each.row.latency.p50_ms for each in models if each.row.latency]
        best = sorted(
            (time, each.unseen_rate)
            for each, time in zip(models, times, strict=True)
            if each.best_trade_off
        )
        if best:
            ring: dict[str, Any] = {
                "marker": "o",
                "markersize": 13,
                "mfc": "none",
                "drawstyle": "steps-post",
            }
            axes.plot(*np.transpose(best), color="black", lw=1, label="best trade-offs", **ring)
        _crashes_against(
            figure, axes, models, times, [150 if each.best_trade_off else 50 for each in models]
        )


def draw_searches(searches: Sequence[Search], under_trained: Collection[str], path: Path) -> None:
    with saved_figure(path, 9, 1.2 + 0.45 * len(searches), dpi=110) as figure:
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
            axes.plot(
                losses, [place] * len(losses), "o", color=colour, alpha=0.6, label=search.kind
            )
            names.append(search.architecture)
            if diverged:
                names[-1] += f"\n({diverged} diverged)"
            if search.architecture in under_trained:
                names[-1] += "\n(under-trained)"
        axes.set_yticks(range(len(searches)), names, parse_math=False)
        axes.set(xscale="log", xlabel=_LOSS, ylim=(len(searches) - 0.5, -0.5))
        _log_axis(axes.xaxis)
        axes.grid(axis="x", alpha=0.25)
        keys = {label: key for key, label in zip(*axes.get_legend_handles_labels(), strict=True)}
        figure.legend(keys.values(), keys, loc="outside upper center", ncols=3, frameon=False)
