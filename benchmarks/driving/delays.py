"""How late a bundle's commands may act before it starts to crash."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from ...runtime.driver import Driver
from ...runtime.errors import SteerlineError
from ...runtime.figures import saved_figure
from ...runtime.progress import Progress, noting
from ...sim_bridge import EpisodeRules
from ..timing.latency import measure_latency
from .closed_loop import Drive, DriveResult

COARSE_MS, FINE_MS, LONGEST_MS = 100, 10, 2000
_TIMED_FRAMES = 150


class DelayPoint(msgspec.Struct, frozen=True):
    delay_ms: int
    crashes: int
    departures: int
    expert_crashes: int  # with the same delay
    straight_crashes: int


class DelayLimit(msgspec.Struct, frozen=True, kw_only=True):
    crashes_from_ms: int | None  # the least delay found that adds a crash; None if none did
    points: list[DelayPoint]
    undelayed: DriveResult  # with the model, the rules and the seed

    @property
    def kind(self) -> str:
        told = self.undelayed.rules.disturbances.declared and self.undelayed.declared
        return "a declared delay" if told else "an undeclared delay"


def delayed(rules: EpisodeRules, milliseconds: float) -> EpisodeRules:
    late = msgspec.structs.replace(rules.disturbances, delay=milliseconds / 1000)
    return msgspec.structs.replace(rules, disturbances=late)


def with_measured_delay(rules: EpisodeRules, driver: Driver, progress: Progress) -> EpisodeRules:
    """Later by the p99 of what that driver takes here."""
    latency = measure_latency(driver, frames=_TIMED_FRAMES, progress=progress)
    return delayed(rules, 1000 * rules.disturbances.delay + latency.p99_ms)


def search_delays(
    drive_by: Callable[..., Drive], rules: EpisodeRules, progress: Progress
) -> DelayLimit:
    """`drive_by` is `drive`, with all but its rules and progress given."""
    return find_delay_limit(
        lambda ms: (
            drive_by(rules=delayed(rules, ms), progress=noting(progress, f"{ms} ms late")).result
        )
    )


def find_delay_limit(drive_with: Callable[[int], DriveResult]) -> DelayLimit:
    """Raises the delay until most episodes crash, then narrows down where the first extra one does."""
    results = {0: drive_with(0)}
    undelayed = results[0]
    if undelayed.crashes_mostly:
        raise SteerlineError(
            f"{undelayed.crashes} of {undelayed.episodes} episodes crash with no delay, so there is no "
            "limit to find. Use a lower --speed or --steering-lag-ms, or a bundle that drives this road."
        )
    for delay in range(COARSE_MS, LONGEST_MS + 1, COARSE_MS):
        results[delay] = drive_with(delay)
        if results[delay].crashes_mostly:
            break
    bad = next((delay for delay, each in results.items() if each.crashes > undelayed.crashes), None)
    if bad is not None:
        good = bad - COARSE_MS
        while bad - good > FINE_MS:
            middle = (good + bad) // 2 // FINE_MS * FINE_MS
            results[middle] = drive_with(middle)
            good, bad = (
                (good, middle) if results[middle].crashes > undelayed.crashes else (middle, bad)
            )
    points = [
        DelayPoint(
            delay, each.crashes, each.departures, each.controls.expert, each.controls.straight
        )
        for delay, each in sorted(results.items())
    ]
    return DelayLimit(crashes_from_ms=bad, points=points, undelayed=undelayed)


def plot_delay_limit(limit: DelayLimit, path: Path) -> None:
    with saved_figure(path, 8, 4.5) as figure:
        axes = figure.subplots()
        delays, *counts = zip(*map(msgspec.structs.astuple, limit.points), strict=True)
        lines = (
            ("crashes", "tab:red", "o-"),
            ("departures", "tab:orange", ".-"),
            ("the expert's crashes, as late", "tab:blue", "--"),
            ("crashes with no steering", "black", ":"),
        )
        for values, (label, colour, style) in zip(counts, lines, strict=True):
            axes.plot(delays, values, style, color=colour, label=label)
        base = limit.undelayed
        title = f"{base.model.architecture} at {base.rules.speed_title}"
        if lag := base.rules.disturbances.steering_lag:
            title += f", {1000 * lag:g} ms of lag"
        axes.locator_params(axis="y", integer=True)
        if limit.crashes_from_ms is not None:
            axes.axvline(limit.crashes_from_ms, color="black", linewidth=0.8)
            title += f":\n{limit.kind} adds crashes from {limit.crashes_from_ms} ms"
        axes.set(xlabel="delay, ms", ylabel=f"episodes, of {base.episodes}", title=title)
        axes.legend()
