"""steerline demo"""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from .console import print_json, progress_bars, results
from .drive_summary import describe_drive
from .options import Json


def demo(
    out: Annotated[Path, Option(metavar="DIR")] = Path("steerline-demo"),
    drives: Annotated[int, Option(min=1, help="To train on, in each of summer and winter.")] = 12,
    steps: Annotated[int, Option(min=1, help="Of training.")] = 3000,
    episodes: Annotated[int, Option(min=1, max=10_000, help="In each condition.")] = 100,
    as_json: Json = False,
) -> None:
    """Generate roads, then train, export, serve, drive and time a model, and write a report."""
    from ..benchmarks.demo import REPORT_FILE, DemoSettings, run_demo

    with progress_bars() as progress:
        result = run_demo(
            out, DemoSettings(drives=drives, steps=steps, episodes=episodes), progress
        )
    if as_json:
        print_json(
            {"report": str(out / REPORT_FILE), "drive": result.drive, "latency": result.latency}
        )
        return
    describe_drive(result.drive)
    latency = result.latency
    results.print(
        f"Frame in to command out: {latency.p50_ms:.1f} ms at p50, {latency.p99_ms:.1f} ms at p99\n"
        f"Serve it: steerline serve {shlex.quote(str(out / 'bundle'))}\n"
        f"Watch it drive: {(out / REPORT_FILE).resolve().as_uri()}"
    )
