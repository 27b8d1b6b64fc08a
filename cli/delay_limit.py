"""steerline delay-limit"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .console import errors, print_json, print_table, progress_bars, results
from .drive_summary import warn_if_weak
from .options import (
    AllowUntrained,
    EngineName,
    Exact,
    HeldOut,
    Json,
    Length,
    PrecisionName,
    Speed,
    SteeringLag,
    Target,
    Traces,
    TrustEngines,
    png_path,
)

if TYPE_CHECKING:
    from ..benchmarks.delay_limit import DelayLimit


def delay_limit(
    target: Target,
    traces: Traces,
    episodes: Annotated[int, Option(help="At each delay.")] = 100,
    plot: Annotated[Path, Option(metavar="FILE", help="A PNG.", callback=png_path)] = Path(
        "delay-limit.png"
    ),
    held_out: HeldOut = False,
    exact: Exact = False,
    length: Length = None,
    speed: Speed = None,
    steering_lag_ms: SteeringLag = 0.0,
    seed: Annotated[int, Option(min=0)] = 0,
    engine: EngineName = None,
    precision: PrecisionName = None,
    trust_engines: TrustEngines = False,
    allow_untrained: AllowUntrained = False,
    as_json: Json = False,
) -> None:
    """Find the delay at which a bundle starts to crash, and plot it."""
    import matplotlib  # noqa: F401  (so that its absence shows before the driving, and not after)

    from ..benchmarks import DriveResult, drive, open_target
    from ..benchmarks.delay_limit import find_delay_limit, plot_delay_limit
    from ..sim_bridge import Disturbances, EpisodeRules

    def drive_with(delay_ms: int) -> DriveResult:
        late = Disturbances(delay=delay_ms / 1000, steering_lag=steering_lag_ms / 1000)
        return drive(
            driver,
            traces,
            episodes=episodes,
            rules=EpisodeRules.of(
                driver.deployment.manifest.vehicle, length=length, speed=speed, disturbances=late
            ),
            seed=seed,
            held_out=held_out,
            exact=exact,
            progress=lambda task, *counts: progress(f"{task}, {delay_ms} ms late", *counts),
        ).result

    opened = open_target(
        target,
        engine=engine,
        precision=precision,
        trust_engines=trust_engines,
        allow_untrained=allow_untrained,
    )
    with opened as driver, progress_bars() as progress:
        limit = find_delay_limit(drive_with)
    warn_if_weak(limit.undelayed)
    if as_json:
        print_json(limit)
    else:
        _describe(limit)
    plot_delay_limit(limit, plot)
    errors.print(f"Plot: {plot.resolve().as_uri()}")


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
        [
            (p.delay_ms, p.crashes, p.departures, p.expert_crashes, p.straight_crashes)
            for p in limit.points
        ],
    )
    if limit.crashes_from_ms is None:
        results.print(f"No delay up to {limit.points[-1].delay_ms} ms added a crash.")
    else:
        results.print(
            f"At {base.rules.speed:g} m/s, delay adds crashes from {limit.crashes_from_ms} ms."
        )
    if base.crashes:
        results.print(f"{base.crashes} of {base.episodes} episodes crash even with no delay.")
