"""The release check: whether a drive's episodes show that the car keeps to its lane."""

import math

import msgspec

from ...sim_bridge.scores import departed, trials_among, trials_to_show, wilson_interval
from .closed_loop import Drive


class ReleaseCheck(msgspec.Struct, frozen=True, kw_only=True):
    passed: bool
    failures: list[str]
    max_rate: float
    # Only episodes that need steering count: those that the model, or a car that never steers, leaves.
    episodes: int
    departures: int
    trials: float  # how many of those episodes fit on their road end to end
    highest_rate: float  # the upper end of the departure rate's 95% interval


def check_release(drive: Drive, max_rate: float) -> ReleaseCheck:
    result, rules = drive.result, drive.result.rules
    left_lane = departed(drive.outcomes, rules)
    telling = left_lane | departed(drive.unsteered, rules)
    episodes, departures = int(telling.sum()), int(left_lane.sum())
    trials = trials_among(drive.outcomes.starts.distance[telling], rules) if episodes else 0.0
    highest = wilson_interval(departures / episodes, trials)[1] if episodes else 1.0

    failures = []
    if result.statuses.keys() <= {"dropped", "fault"}:
        failures.append("The model never steered.")
    if result.trained_on_share:
        failures.append("Training saw some of this road. Use other traces, or --held-out.")
    if not episodes:
        failures.append("A car that never steers keeps its lane here. Use road that bends.")
    elif departures > max_rate * episodes:
        failures.append(
            f"The car left its lane in {departures} of the {episodes} episodes that need steering, "
            f"which is over {max_rate:g}."
        )
    elif highest > max_rate:
        failures.append(_too_little(trials, highest, max_rate, rules.length))
    return ReleaseCheck(
        passed=not failures,
        failures=failures,
        max_rate=max_rate,
        episodes=episodes,
        departures=departures,
        trials=trials,
        highest_rate=highest,
    )


def _too_little(trials: float, highest: float, max_rate: float, length: float) -> str:
    shown = (
        f"The episodes that need steering cover {trials * length:,.0f} m of distinct road, which "
        f"shows only that the rate of departures is below {math.ceil(1000 * highest) / 1000:g}."
    )
    if not max_rate:
        return f"{shown} No amount of driving shows a rate of 0, so allow a higher one."
    needed = math.ceil(trials_to_show(max_rate))
    return (
        f"{shown} Even with no departure, {max_rate:g} takes {needed:,} episodes on "
        f"{needed * length:,.0f} m. Drive more episodes on more road, or allow a higher rate."
    )
