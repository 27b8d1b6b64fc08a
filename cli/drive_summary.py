"""What `steerline drive` prints."""

from typing import TYPE_CHECKING

from .console import errors, print_table, results

if TYPE_CHECKING:
    from ..benchmarks import DriveResult, ReleaseCheck
    from ..benchmarks.driving.degrade import DegradeResult
    from ..benchmarks.driving.pairing import Pairing


def warn_if_weak(result: "DriveResult") -> None:
    for doubt in result.doubts():
        errors.print(doubt, style="yellow")


def describe_release(check: "ReleaseCheck") -> None:
    if check.passed:
        errors.print(
            f"The release check passed: the rate of departures is at most {check.highest_rate:.3g}, "
            f"from {check.episodes} episodes that need steering."
        )
    else:
        errors.print("\n  ".join(["The release check failed.", *check.failures]), style="red")


def describe_drive(result: "DriveResult") -> None:
    model, (low, high) = result.model, result.crash_rate_interval
    results.print(f"{model.architecture} ({model.engine}, {model.precision}), {result.views} views")
    scores = result.conditions | ({"all": result} if len(result.conditions) > 1 else {})
    print_table(
        (
            "condition",
            "episodes",
            "crashes",
            "departures",
            "expert crashes",
            "straight crashes",
            "unfamiliar",
        ),
        [
            (
                name,
                own.episodes,
                own.crashes,
                own.departures,
                own.controls.expert,
                own.controls.straight,
                f"{own.unfamiliar.frame_share:.0%}" if own.unfamiliar else "no score",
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
    if result.outside_share is not None:
        results.print(f"{result.outside_share:.1%} of the view lay outside the recording")
    for sentence in result.about_the_car():
        results.print(sentence)


def describe_pairing(paired: "Pairing", name: str) -> None:
    results.print(f"\nAgainst the second, {name}:")
    describe_drive(paired.other)
    verdict = "The first is " + (
        "worse" if paired.worse_pieces > paired.better_pieces else "better"
    )
    results.print(
        f"\nOnly the first crashed in {paired.only_this_crashed} episodes, only the second in "
        f"{paired.only_other_crashed}, and both in {paired.both_crashed}.\n"
        f"The first crashed more on {paired.worse_pieces} pieces of road, and less on "
        f"{paired.better_pieces}. {verdict if paired.p_value < 0.05 else 'That could be chance'} "
        f"(p = {paired.p_value:.2g})."
    )


def describe_breaking_points(result: "DegradeResult") -> None:
    from ..benchmarks.driving.degrade import STRENGTHS

    describe_drive(result)
    rows = []
    for kind, breaking in result.degradations.items():
        crashes = {point.strength: point.crashes for point in breaking.points}
        cells = (crashes.get(strength, "not run") for strength in (0, *STRENGTHS))
        rows.append((kind, *cells, breaking.verdict))
    print_table(("crashes at strength", "0", *map(str, STRENGTHS), ""), rows)
