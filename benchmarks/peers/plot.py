"""Each stack's latency, for each bundle."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.ticker import LogLocator, NullFormatter

from ...runtime.figures import saved_figure
from .race import OURS, REST, TITLES, Comparison
from .rivals import HAND_TUNED, LITSERVE, TRITON, USUAL, USUAL_LEAN

_STYLES = {
    OURS: ("#0072b2", "o"),
    REST: ("#56b4e9", "o"),
    HAND_TUNED: ("#e69f00", "s"),
    USUAL_LEAN: ("#d55e00", "D"),
    USUAL: ("#d55e00", "s"),
    LITSERVE: ("#009e73", "^"),
    TRITON: ("#cc79a7", "v"),
}


def write_plot(comparisons: Sequence[Comparison], path: Path) -> None:
    rows = sorted(comparisons, key=lambda each: (not each.trained, each.p50_ms))
    with saved_figure(path, 8, 2 + 0.42 * len(rows)) as figure:
        axes = figure.subplots()
        floors = [row.floor_ms for row in rows]
        axes.plot(
            floors, range(len(rows)), "k|", markersize=12, label="the bare engine, back to back"
        )
        for place, (name, (colour, marker)) in enumerate(_STYLES.items()):
            if name in rows[0].stacks:
                heights = [
                    index + 0.11 * (place - (len(_STYLES) - 1) / 2) for index in range(len(rows))
                ]
                p50 = [row.stacks[name].p50_ms for row in rows]
                axes.hlines(heights, p50, [row.stacks[name].p99_ms for row in rows], colour, lw=1)
                axes.plot(p50, heights, marker, color=colour, markersize=4.5, label=TITLES[name])
        names = [row.title for row in rows]
        axes.set_yticks(range(len(rows)), names, parse_math=False)
        axes.set_yticks([index + 0.5 for index in range(len(rows))], minor=True)
        axes.set(xscale="log", ylim=(len(rows) - 0.5, -0.5))
        axes.set_xlabel("frame in to command out (ms): a mark at p50, and a line to p99")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.tick_params(which="both", left=False)
        axes.grid(axis="x", alpha=0.3)
        axes.grid(axis="y", which="minor", alpha=0.3)
        figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize="small")
