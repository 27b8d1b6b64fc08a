"""steerline bench"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from .bench_summary import print_comparison, print_latency, print_survey
from .console import print_json, progress_bars
from .options import EngineForTiming, Json, TransportName, png_path


def bench(
    targets: Annotated[
        list[str] | None,
        Argument(
            metavar="BUNDLE|URL...", help="Bundles to serve for the occasion, or one service."
        ),
    ] = None,
    peers: Annotated[
        bool, Option("--peers", help="Time the same model behind other serving stacks too.")
    ] = False,
    peer_python: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="The interpreter that has LitServe or PyTriton."),
    ] = None,
    arch: Annotated[
        list[str] | None, Option(help="Also time these with random weights: cnn,vit-s, or all.")
    ] = None,
    frames: Annotated[int, Option(help="How many to time.")] = 300,
    rate: Annotated[float, Option(help="Frames a second.")] = 30.0,
    width: Annotated[int, Option(help="Of the frames, which keep the camera's shape.")] = 960,
    plot: Annotated[
        Path | None,
        Option(metavar="FILE.png", callback=png_path, help="Draw the stacks side by side."),
    ] = None,
    transport: TransportName = None,
    *,
    options: EngineForTiming,
    as_json: Json = False,
) -> None:
    """Time frame in to command out, through the service, paced as a camera would."""
    from ..benchmarks import measure_latency, open_target

    targets = targets or []
    if not (targets or arch):
        raise BadParameter("name a bundle or a service, or size this machine with --arch all.")
    if len(targets) == 1 and not (peers or arch or plot):
        with (
            open_target(targets[0], options, transport=transport) as driver,
            progress_bars() as progress,
        ):
            result = measure_latency(
                driver, frames=frames, rate=rate, width=width, progress=progress
            )
        (print_json if as_json else print_latency)(result)
        return
    if transport or options.trust_engines or any("://" in target for target in targets):
        raise BadParameter(
            "a URL, --transport and --trust-engines are for timing one target alone."
        )

    from ..benchmarks.peers import RaceSettings, survey
    from ..benchmarks.peers.plot import write_plot

    settings = RaceSettings(
        peers=peers,
        peer_python=str(peer_python.absolute()) if peer_python else sys.executable,
        frames=frames,
        rate=rate,
        frame_width=width,
        options=options,
    )
    with progress_bars() as progress:
        surveyed = survey(targets, arch or [], settings, progress)
    if len(surveyed.comparisons) == 1:
        (print_json if as_json else print_comparison)(surveyed.comparisons[0])
    else:
        (print_json if as_json else print_survey)(surveyed)
    if plot:
        write_plot(surveyed.comparisons, plot)
