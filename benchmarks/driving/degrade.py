"""Where a bundle breaks, as its picture is spoilt by degrees."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ...runtime.arrays import Pixels
from ...runtime.errors import SteerlineError
from ...runtime.figures import saved_figure
from ...runtime.progress import Progress, noting, silent
from ...sim_bridge import EpisodeRules
from ...sim_bridge.degradations import KINDS, Degradation
from .closed_loop import Drive, DriveResult

STRENGTHS = (0.2, 0.4, 0.6, 0.8, 1.0)
BROKEN_SHARE = 0.05  # of the episodes, in crashes beyond the clean picture's


class Point(msgspec.Struct, frozen=True):
    strength: float
    crashes: int
    departures: int
    unfamiliar_share: float | None  # of the frames


class Breaking(msgspec.Struct, frozen=True):
    breaks_at: float | None
    points: list[Point]

    @property
    def verdict(self) -> str:
        return "holds" if self.breaks_at is None else f"breaks at {self.breaks_at:g}"


class DegradeResult(DriveResult, frozen=True, kw_only=True):
    """The clean picture's result, and each degradation's on the same episodes."""

    degradations: dict[str, Breaking]


def named_kinds(names: Sequence[str]) -> list[str]:
    given = [name.strip().lower() for each in names for name in each.split(",")]
    return (
        list(KINDS)
        if "all" in given
        else [Degradation(name, 1).kind for name in dict.fromkeys(given)]
    )


def drive_degraded(
    kinds: Sequence[str],
    drive_by: Callable[..., Drive],
    rules: EpisodeRules,
    progress: Progress = silent,
) -> tuple[DegradeResult, Pixels]:
    """Each kind's strength rises until most episodes crash. Also gives a clean view of the road.

    `drive_by` is `drive`, with all but its rules and progress given.
    """

    def drive_with(spoilt: Degradation) -> DriveResult:
        noted = noting(progress, f"{spoilt.kind} {spoilt.strength:g}")
        return drive_by(
            rules=msgspec.structs.replace(rules, degradation=spoilt), progress=noted
        ).result

    first = drive_by(rules=rules, progress=progress)
    clean, found = first.result, {}
    if clean.crashes_mostly:
        raise SteerlineError(
            f"{clean.crashes} of {clean.episodes} episodes crash on the clean picture, so there is "
            "nothing left to break. Use a bundle that drives this road."
        )
    allowed = clean.crashes + BROKEN_SHARE * clean.episodes

    def point(strength: float, result: DriveResult) -> Point:
        share = result.unfamiliar.frame_share if result.unfamiliar else None
        return Point(strength, result.crashes, result.departures, share)

    for kind in kinds:
        points = [point(0.0, clean)]
        for strength in STRENGTHS:
            points.append(point(strength, drive_with(Degradation(kind, strength))))
            if points[-1].crashes > max(allowed, clean.episodes / 2):
                break
        found[kind] = Breaking(
            next((each.strength for each in points if each.crashes > allowed), None), points
        )
    return DegradeResult(**msgspec.structs.asdict(clean), degradations=found), first.first_view


def plot_breaking_points(result: DegradeResult, view: Pixels, path: Path) -> None:
    """`view` is a clean one, which is shown at each strength."""
    count = len(result.degradations)
    with saved_figure(path, 11, 0.8 + 1.9 * count) as figure:
        grid = figure.subplots(count, 2, squeeze=False, width_ratios=(2, 3))
        for (curves, pictures), kind in zip(grid, result.degradations, strict=True):
            _draw_curves(curves, result, kind)
            _draw_strengths(pictures, view, kind)
        grid[-1, 0].set_xlabel("strength")
        keys = grid[0, 0].get_legend_handles_labels()
        figure.legend(*keys, loc="outside lower center", ncols=4, frameon=False)
        title = f"{result.model.architecture}, {result.episodes} episodes at each strength"
        figure.suptitle(title, parse_math=False)


def _draw_curves(axes: Any, result: DegradeResult, kind: str) -> None:
    breaking, percent = result.degradations[kind], 100 / result.episodes
    rows = [msgspec.structs.astuple(point) for point in breaking.points]
    strengths, crashes, departures, unfamiliar = np.array(rows, float).T
    axes.plot(strengths, percent * crashes, "o-", color="tab:red", label="crashes")
    axes.plot(strengths, percent * departures, ".-", color="tab:orange", label="departures")
    axes.plot(
        strengths, 100 * unfamiliar, "--", color="tab:blue", label="frames that are unfamiliar"
    )
    unsteered = percent * result.controls.straight
    axes.axhline(unsteered, color="black", ls=":", label="crashes with no steering")
    axes.set(title=f"{kind}: {breaking.verdict}", xlim=(-0.03, 1.03), ylim=(-4, 104), ylabel="%")


def _draw_strengths(axes: Any, view: Pixels, kind: str) -> None:
    spoilt = (
        Degradation(kind, each).apply(view[None], np.zeros(1, int), 0)[0] for each in STRENGTHS
    )
    shown, backing = [view, *spoilt], {"color": "white", "pad": 1}
    axes.imshow(np.vstack([np.hstack(shown[:3]), np.hstack(shown[3:])]))
    for place, strength in enumerate((0, *STRENGTHS)):
        corner = place % 3 * view.shape[1] + 2, place // 3 * view.shape[0] + 2
        axes.text(*corner, f"{strength:g}", va="top", fontsize="small", bbox=backing)
    axes.axis("off")
