"""steerline drive"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .console import errors, print_json, print_table, progress_bars, results
from .options import AllowUntrained, EngineName, Json, PrecisionName, Target, Traces, TrustEngines

if TYPE_CHECKING:
    from ..benchmarks import DriveResult


def drive(
    target: Target,
    traces: Traces,
    episodes: int = 200,
    held_out: Annotated[
        bool, Option("--held-out", help="Keep to the stretches that training set aside.")
    ] = False,
    exact: Annotated[
        bool, Option("--exact", help="Render generated roads from the true pose, with no warping.")
    ] = False,
    per_condition: Annotated[
        bool, Option("--per-condition", help="Drive that many episodes in each condition.")
    ] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Write an HTML report with clips.")
    ] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    length: Annotated[float, Option(help="Of an episode, in metres.")] = 100.0,
    speed: Annotated[float, Option(help="In m/s.")] = 10.0,
    frame_rate: Annotated[float, Option(help="In Hz.")] = 30.0,
    crash_offset: Annotated[float, Option(help="Metres from the recorded path.")] = 2.0,
    crash_heading: Annotated[
        float, Option(help="Radians off its heading.", show_default="π/10")
    ] = math.pi / 10,
    departure_offset: Annotated[float, Option(help="Metres from the recorded path.")] = 1.0,
    start_offset: Annotated[float, Option(help="The largest, in metres.")] = 0.3,
    engine: EngineName = None,
    precision: PrecisionName = None,
    trust_engines: TrustEngines = False,
    allow_untrained: AllowUntrained = False,
    as_json: Json = False,
) -> None:
    """Score the served model in closed loop, beside an expert and a car that never steers."""
    from .. import benchmarks
    from ..benchmarks.report.page import check_report_path
    from ..sim_bridge import EpisodeRules

    rules = EpisodeRules(
        length=length,
        speed=speed,
        frame_rate=frame_rate,
        crash_offset=crash_offset,
        crash_heading=crash_heading,
        departure_offset=departure_offset,
        start_offset=start_offset,
    )
    if report:
        check_report_path(report)
    opened = benchmarks.open_target(
        target,
        engine=engine,
        precision=precision,
        trust_engines=trust_engines,
        allow_untrained=allow_untrained,
    )
    with opened as driver, progress_bars() as progress:
        driven = benchmarks.drive(
            driver,
            traces,
            episodes=episodes,
            rules=rules,
            seed=seed,
            held_out=held_out,
            exact=exact,
            per_condition=per_condition,
            progress=progress,
        )
        if report:
            benchmarks.write_report(driven, report, progress=progress)
            errors.print(f"Report: {report.resolve().as_uri()}")
    result = driven.result
    if result.trained_on_share:
        errors.print(
            f"{result.trained_on_share:.0%} of this road was used in training, which flatters the "
            "score. Use other traces, or --held-out.",
            style="yellow",
        )
    if as_json:
        print_json(result)
    else:
        describe_drive(result)


def describe_drive(result: "DriveResult") -> None:
    model, (low, high) = result.model, result.crash_rate_interval
    views = "exact" if result.exact else "warped"
    results.print(f"{model.architecture} ({model.engine}, {model.precision}), {views} views")
    scores = result.conditions | ({"all": result} if len(result.conditions) > 1 else {})
    print_table(
        ("condition", "episodes", "crashes", "departures", "expert crashes", "straight crashes"),
        [
            (
                name,
                own.episodes,
                own.crashes,
                own.departures,
                own.controls.expert,
                own.controls.straight,
            )
            for name, own in scores.items()
        ],
    )
    statuses = ", ".join(f"{count:,} {status}" for status, count in result.statuses.items())
    results.print(
        f"Crash rate: {low:.0%} to {high:.0%} "
        f"(95% interval, from {result.distinct_metres:,.0f} m of distinct road)\n"
        f"Offset: {result.rms_offset:.2f} m RMS, {result.largest_offset:.2f} m at most. "
        f"Jerk: {result.rms_jerk:.1f} m/s³ RMS\n"
        f"Commands: {statuses}, at {result.steps_per_second:,.0f} a second"
    )
