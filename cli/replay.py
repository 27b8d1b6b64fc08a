"""steerline replay"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from .console import print_json, print_link, print_table, results
from .options import EngineChoice, Json, Target, png_path

if TYPE_CHECKING:
    from ..client.vehicle.replay import ReplayResult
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
    *,
    options: EngineChoice,
    as_json: Json = False,
) -> None:
    """Run a flight recording through another bundle, and show where the two disagree."""
    from ..client.opening import open_driver
    from ..client.vehicle.replay import plot_replay
    from ..client.vehicle.replay import replay as run

    with open_driver(target, options) as driver:
        replayed = run(recording, driver, tolerance=tolerance)
    if as_json:
        print_json(replayed.result)
    else:
        _describe(replayed.result)
    if plot:
        plot_replay(replayed, plot)
        print_link("Plot", plot)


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
