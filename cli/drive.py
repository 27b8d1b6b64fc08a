"""steerline drive"""

import contextlib
import functools
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
from typer import BadParameter, Exit, Option

from .console import CHECK_FAILED, print_json, print_link, progress_bars
from .drive_summary import (
    describe_breaking_points,
    describe_drive,
    describe_pairing,
    describe_release,
    warn_if_weak,
)
from .options import (
    EngineChoice,
    Exact,
    HeldOut,
    Json,
    Length,
    Sim,
    Speed,
    SteeringLag,
    Target,
    Traces,
    in_seconds,
    png_path,
    scaled,
)

if TYPE_CHECKING:
    from ..benchmarks import Drive

_MEASURED = "measured"
_timing = functools.partial(Option, rich_help_panel="Time in the loop")
_stress = functools.partial(Option, rich_help_panel="A spoilt picture")
_release = functools.partial(Option, rich_help_panel="Release check")


def drive(
    target: Target,
    traces: Traces = [],  # noqa: B006  (never changed)
    episodes: int = 200,
    sim: Sim = "fast",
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
    *,
    speed: Speed,
    frame_rate: Annotated[float | None, Option(help="In Hz.", show_default="the bundle's")] = None,
    crash_offset: Annotated[float | None, scaled("Metres from the recorded path.", 2)] = None,
    crash_heading: Annotated[
        float, Option(help="Radians off its heading.", show_default="π/10")
    ] = math.pi / 10,
    departure_offset: Annotated[float | None, scaled("Metres from the recorded path.", 1)] = None,
    start_offset: Annotated[float | None, scaled("The largest, in metres.", 0.3)] = None,
    delay_ms: Annotated[
        str | None,
        _timing(
            metavar="MS|measured",
            help="The true dead time; measured adds the p99 here to the bundle's.",
            show_default="the bundle's",
        ),
    ] = None,
    steering_lag_ms: SteeringLag = None,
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
    options: EngineChoice,
    as_json: Json = False,
) -> None:
    """Score the served model in closed loop, beside an expert and a car that never steers."""
    from .. import benchmarks
    from ..benchmarks.driving import degrade as degrading
    from ..benchmarks.driving import delays, pairing
    from ..benchmarks.driving.report.page import check_report_path
    from ..runtime import Vehicle
    from ..sim_bridge import Disturbances, EpisodeRules

    try:
        delay = None if delay_ms is None or delay_ms == _MEASURED else float(delay_ms) / 1000
    except ValueError:
        raise BadParameter("give milliseconds, or `measured`.", param_hint="--delay-ms") from None

    def rules_for(vehicle: Vehicle, usual_rate: float) -> EpisodeRules:
        return EpisodeRules.of(
            vehicle,
            length=length,
            **speed,
            frame_rate=usual_rate if frame_rate is None else frame_rate,
            crash_offset=crash_offset,
            crash_heading=crash_heading,
            departure_offset=departure_offset,
            start_offset=start_offset,
            disturbances=Disturbances.of(
                vehicle,
                delay=delay,
                steering_lag=in_seconds(steering_lag_ms),
                dropped_share=dropped_frames,
                frozen_share=frozen_frames,
                freeze_time=freeze_ms / 1000,
            ),
        )

    if report:
        check_report_path(report)
    kinds = degrading.named_kinds(degrade or [])
    if kinds and (report or against or max_crash_rate is not None):
        raise BadParameter(
            "it cannot go with --report, --against or --max-crash-rate.", param_hint="--degrade"
        )
    if kinds:
        import matplotlib  # noqa: F401  (so that its absence shows before the driving, and not after)
    with contextlib.ExitStack() as stack:
        # Both are opened first, so that a wrong name costs no driving.
        targets = [target] if against is None else [target, against]
        drivers = [stack.enter_context(benchmarks.open_target(each, options)) for each in targets]
        progress, drives = stack.enter_context(progress_bars()), list["Drive"]()
        if held_out:
            pairing.check_same_held_out(drivers)
        first = drivers[0].deployment.manifest
        for driver in drivers:
            rules = rules_for(first.vehicle, first.frame_rate)  # both steer the same car
            if delay_ms == _MEASURED:
                rules = delays.with_measured_delay(rules, driver, progress)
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
                result, view = degrading.drive_degraded(kinds, drive_by, rules, progress)
                warn_if_weak(result)
                (print_json if as_json else describe_breaking_points)(result)
                degrading.plot_breaking_points(result, view, plot)
                print_link("Plot", plot)
                return
            drives.append(drive_by(rules=rules, progress=progress))
        if report:
            benchmarks.write_report(drives[0], report, progress=progress)
            print_link("Report", report)
    _conclude(drives, against or "", as_json, max_crash_rate)


def _conclude(
    drives: list["Drive"], against: str, as_json: bool, max_crash_rate: float | None
) -> None:
    from ..benchmarks import check_release
    from ..benchmarks.driving.pairing import pair_drives

    result, paired = drives[0].result, pair_drives(*drives) if len(drives) > 1 else None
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
            describe_pairing(paired, against)
    if check:
        describe_release(check)
        if not check.passed:
            raise Exit(CHECK_FAILED)
