"""steerline replay"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from .console import errors, print_json, print_table, results
from .options import AllowUntrained, EngineName, Json, PrecisionName, Target, TrustEngines, png_path

if TYPE_CHECKING:
    from ..benchmarks.replay import ReplayResult
    from ..runtime.command import Command

_SHOWN = 20


def replay(
    recording: Annotated[Path, Argument(help="The folder given to --record, or one file of it.")],
    target: Target,
    tolerance: Annotated[
        float | None,
        Option(help="The difference in 1/m that counts.", show_default="0.002 at full scale"),
    ] = None,
    plot: Annotated[
        Path | None,
        Option(metavar="FILE", help="Draw both models' steering, as PNG.", callback=png_path),
    ] = None,
    engine: EngineName = None,
    precision: PrecisionName = None,
    trust_engines: TrustEngines = False,
    allow_untrained: AllowUntrained = False,
    as_json: Json = False,
) -> None:
    """Run a flight recording through another bundle, and show where the two disagree."""
    from ..benchmarks import open_target
    from ..benchmarks.replay import plot_replay
    from ..benchmarks.replay import replay as run

    with open_target(
        target,
        engine=engine,
        precision=precision,
        trust_engines=trust_engines,
        allow_untrained=allow_untrained,
        in_process=True,
    ) as driver:
        replayed = run(recording, driver, tolerance=tolerance)
    if as_json:
        print_json(replayed.result)
    else:
        _describe(replayed.result)
    if plot:
        plot_replay(replayed, plot)
        errors.print(f"Plot: {plot.resolve().as_uri()}")


def _describe(result: "ReplayResult") -> None:
    results.print(
        f"{result.frames:,} frames from {result.began:%Y-%m-%d %H:%M:%S} UTC; the two disagree on "
        f"{result.disagreeing:,}.\nThey differ by {result.rms_difference:.4f} 1/m RMS, and by "
        f"{result.largest_difference:.4f} at most. "
        f"{result.unanswered:,} more frames reached no model."
    )
    worst = sorted(result.disagreements, key=lambda span: -(span.difference or 1))[:_SHOWN]
    if worst:
        print_table(
            ("seconds", "frames", "worst frame", "recorded", "replayed"),
            [
                (
                    f"{span.start:.1f} to {span.end:.1f}",
                    span.frames,
                    span.recorded.frame_id,
                    _steering(span.recorded),
                    _steering(span.replayed),
                )
                for span in sorted(worst, key=lambda span: span.start)
            ],
        )
    if len(result.disagreements) > _SHOWN:
        results.print(
            f"These are the worst {_SHOWN} of {len(result.disagreements)}; --json has all."
        )


def _steering(command: "Command") -> str:
    number = "" if command.curvature is None else f"{command.curvature:+.4f} "
    return f"{number}{command.status}" + (f" ({command.reason[:30]})" if not command.fresh else "")
