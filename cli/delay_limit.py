"""steerline delay-limit"""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
from typer import Option

from .console import print_json, print_link, print_table, progress_bars, results
from .drive_summary import warn_if_weak
from .options import (
    EngineChoice,
    Exact,
    HeldOut,
    Json,
    Length,
    Plot,
    Sim,
    Speed,
    SteeringLag,
    Target,
    Traces,
    in_seconds,
)

if TYPE_CHECKING:
    from ..benchmarks.driving.delays import DelayLimit


def delay_limit(
    target: Target,
    traces: Traces = [],  # noqa: B006  (never changed)
    episodes: Annotated[int, Option(help="At each delay.")] = 100,
    plot: Plot = Path("delay-limit.png"),
    sim: Sim = "fast",
    held_out: HeldOut = False,
    exact: Exact = False,
    length: Length = None,
    *,
    speed: Speed,
    steering_lag_ms: SteeringLag = None,
    declared: Annotated[
        bool,
        Option(
            "--declared/--undeclared",
            help="Tell the follower each delay, or leave it believing the bundle's.",
            rich_help_panel="Time in the loop",
        ),
    ] = True,
    seed: Annotated[int, Option(min=0)] = 0,
    options: EngineChoice,
    as_json: Json = False,
) -> None:
    """Find the delay at which a bundle starts to crash, and plot it."""
    import matplotlib  # noqa: F401  (so that its absence shows before the driving, and not after)

    from ..benchmarks import drive, open_target
    from ..benchmarks.driving.delays import plot_delay_limit, search_delays
    from ..sim_bridge import Disturbances, EpisodeRules

    with open_target(target, options) as driver, progress_bars() as progress:
        manifest, lag = driver.deployment.manifest, in_seconds(steering_lag_ms)
        steering = Disturbances.of(manifest.vehicle, steering_lag=lag, declared=declared)
        rules = EpisodeRules.for_bundle(manifest, length=length, **speed, disturbances=steering)
        drive_by = functools.partial(
            drive,
            driver,
            traces,
            episodes=episodes,
            seed=seed,
            held_out=held_out,
            exact=exact,
            sim=sim,
        )
        limit = search_delays(drive_by, rules, progress)
    warn_if_weak(limit.undelayed)
    if as_json:
        print_json(limit)
    else:
        _describe(limit)
    plot_delay_limit(limit, plot)
    print_link("Plot", plot)


def _describe(limit: "DelayLimit") -> None:
    base = limit.undelayed
    print_table(
        (
            "delay, ms",
            f"crashes in {base.episodes}",
            "departures",
            "expert crashes",
            "straight crashes",
        ),
        [msgspec.structs.astuple(point) for point in limit.points],
    )
    if limit.crashes_from_ms is None:
        results.print(f"No delay up to {limit.points[-1].delay_ms} ms added a crash.")
    else:
        results.print(
            f"At {base.rules.speed_title}, {limit.kind} adds crashes from {limit.crashes_from_ms} ms."
        )
    if base.rules.disturbances.declared and base.declared:
        results.print("For a delay that the bundle does not know of, add --undeclared.")
    if base.crashes:
        results.print(f"{base.crashes} of {base.episodes} episodes crash even with no delay.")
