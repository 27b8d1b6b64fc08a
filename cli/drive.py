"""steerline drive"""

import contextlib
import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from typer import BadParameter, Exit, Option

from .console import CHECK_FAILED, errors, print_json, progress_bars
from .drive_summary import (
    describe_breaking_points,
    describe_comparison,
    describe_drive,
    describe_release,
    warn_if_weak,
)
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
    scaled,
)

if TYPE_CHECKING:
    from ..benchmarks import Drive
    from ..runtime.progress import Progress
    from ..sim_bridge import EpisodeRules

_MEASURED, _TIMED_FRAMES = "measured", 150
_timing = functools.partial(Option, rich_help_panel="Time in the loop")
_stress = functools.partial(Option, rich_help_panel="A spoilt picture")
_release = functools.partial(Option, rich_help_panel="Release check")


def drive(
    target: Target,
    traces: Traces,
    episodes: int = 200,
    sim: Annotated[
        str, Option(help="fast; vista; or vista-raw, which keeps its black border.")
    ] = "fast",
    held_out: HeldOut = False,
    exact: Exact = False,
    per_condition: Annotated[
        bool, Option("--per-condition", help="Drive that many episodes in each condition.")
    ] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Write an HTML report with clips.")
    ] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    length: Length = None,
    speed: Speed = None,
    frame_rate: Annotated[float, Option(help="In Hz.")] = 30.0,
    crash_offset: Annotated[float | None, scaled("Metres from the recorded path.", 2)] = None,
    crash_heading: Annotated[
        float, Option(help="Radians off its heading.", show_default="π/10")
    ] = math.pi / 10,
    departure_offset: Annotated[float | None, scaled("Metres from the recorded path.", 1)] = None,
    start_offset: Annotated[float | None, scaled("The largest, in metres.", 0.3)] = None,
    delay_ms: Annotated[
        str, _timing(metavar="MS|measured", help="Until a command acts; measured is the p99 here.")
    ] = "0",
    steering_lag_ms: SteeringLag = 0.0,
    dropped_frames: Annotated[float, _timing(min=0, max=1, help="Their share.")] = 0.0,
    frozen_frames: Annotated[float, _timing(min=0, max=1, help="Their share.")] = 0.0,
    freeze_ms: Annotated[float, _timing(help="How long each freeze lasts.")] = 300.0,
    degrade: Annotated[
        list[str] | None,
        _stress(
            metavar="KIND",
            help="darkness, fog, glare, blur, noise, shift or all, at rising strength.",
        ),
    ] = None,
    plot: Annotated[Path, _stress(metavar="FILE", help="A PNG.", callback=png_path)] = Path(
        "degrade.png"
    ),
    max_crash_rate: Annotated[
        float | None,
        _release(min=0, max=1, help="Exit with status 3 unless departures are shown to be rarer."),
    ] = None,
    against: Annotated[
        str | None, _release(metavar="BUNDLE|URL", help="Drive this too, on the same episodes.")
    ] = None,
    engine: EngineName = None,
    precision: PrecisionName = None,
    trust_engines: TrustEngines = False,
    allow_untrained: AllowUntrained = False,
    as_json: Json = False,
) -> None:
    """Score the served model in closed loop, beside an expert and a car that never steers."""
    from .. import benchmarks
    from ..benchmarks.comparison import check_same_held_out
    from ..benchmarks.degrade import named_kinds
    from ..benchmarks.report.page import check_report_path
    from ..sim_bridge import Disturbances, EpisodeRules

    try:
        delay = 0.0 if delay_ms == _MEASURED else float(delay_ms) / 1000
    except ValueError:
        raise BadParameter("give milliseconds, or `measured`.", param_hint="--delay-ms") from None
    disturbances = Disturbances(
        delay=delay,
        steering_lag=steering_lag_ms / 1000,
        dropped_share=dropped_frames,
        frozen_share=frozen_frames,
        freeze_time=freeze_ms / 1000,
    )
    rules_for = functools.partial(
        EpisodeRules.of,
        length=length,
        speed=speed,
        frame_rate=frame_rate,
        crash_offset=crash_offset,
        crash_heading=crash_heading,
        departure_offset=departure_offset,
        start_offset=start_offset,
        disturbances=disturbances,
    )
    if report:
        check_report_path(report)
    kinds = named_kinds(degrade or [])
    if kinds and (report or against or max_crash_rate is not None):
        raise BadParameter(
            "it cannot go with --report, --against or --max-crash-rate.", param_hint="--degrade"
        )
    pins: dict[str, Any] = {
        "engine": engine,
        "precision": precision,
        "trust_engines": trust_engines,
        "allow_untrained": allow_untrained,
    }
    with contextlib.ExitStack() as stack:
        # Both are opened first, so that a wrong name costs no driving.
        drivers = [
            stack.enter_context(benchmarks.open_target(each, **pins))
            for each in (target, against)
            if each is not None
        ]
        progress, drives = stack.enter_context(progress_bars()), list["Drive"]()
        if held_out:
            check_same_held_out(drivers)
        rules = rules_for(drivers[0].deployment.manifest.vehicle)
        for driver in drivers:
            if delay_ms == _MEASURED:
                latency = benchmarks.measure_latency(
                    driver, frames=_TIMED_FRAMES, progress=progress
                )
                late = msgspec.structs.replace(disturbances, delay=latency.p99_ms / 1000)
                rules = msgspec.structs.replace(rules, disturbances=late)
            drive_by = functools.partial(
                benchmarks.drive,
                driver,
                traces,
                episodes=episodes,
                seed=seed,
                held_out=held_out,
                exact=exact,
                per_condition=per_condition,
                sim=sim,
            )
            if kinds:
                _degrade(kinds, drive_by, rules, plot, as_json, progress)
                return
            drives.append(drive_by(rules=rules, progress=progress))
        if report:
            benchmarks.write_report(drives[0], report, progress=progress)
            errors.print(f"Report: {report.resolve().as_uri()}")
    _conclude(drives, against or "", as_json, max_crash_rate)


def _degrade(
    kinds: list[str],
    drive_by: Callable[..., "Drive"],
    rules: "EpisodeRules",
    plot: Path,
    as_json: bool,
    progress: "Progress",
) -> None:
    import matplotlib  # noqa: F401  (so that its absence shows before the driving, and not after)

    from ..benchmarks.degrade import drive_degraded, plot_breaking_points

    result, view = drive_degraded(kinds, drive_by, rules, progress)
    warn_if_weak(result)
    if as_json:
        print_json(result)
    else:
        describe_drive(result)
        describe_breaking_points(result)
    plot_breaking_points(result, view, plot)
    errors.print(f"Plot: {plot.resolve().as_uri()}")


def _conclude(
    drives: list["Drive"], against: str, as_json: bool, max_crash_rate: float | None
) -> None:
    from ..benchmarks import check_release
    from ..benchmarks.comparison import compare

    result, paired = drives[0].result, compare(*drives) if len(drives) > 1 else None
    check = None if max_crash_rate is None else check_release(drives[0], max_crash_rate)
    for driven in drives:
        warn_if_weak(driven.result)
    if as_json:
        extras = {"against": paired, "release_check": check}
        print_json(
            msgspec.structs.asdict(result) | {name: part for name, part in extras.items() if part}
        )
    else:
        describe_drive(result)
        if paired:
            describe_comparison(paired, against)
    if check:
        describe_release(check)
        if not check.passed:
            raise Exit(CHECK_FAILED)
