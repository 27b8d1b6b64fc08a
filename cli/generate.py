"""steerline traces generate"""

from pathlib import Path
from typing import Annotated

from typer import Option

from .console import print_json, progress_bars, results
from .options import Json


def generate(
    out: Annotated[Path, Option(metavar="DIR", help="Each drive gets a folder in it.")],
    condition: Annotated[
        list[str], Option(help="summer, winter, fall, spring or night. May be repeated.")
    ] = ["summer"],  # noqa: B006  (never changed)
    road: Annotated[
        str, Option(help="ordinary, driven at 10 to 14 m/s; or fast, with gentle bends, at 30.")
    ] = "ordinary",
    drives: Annotated[
        int, Option(help="In each condition; each is another road on another day.")
    ] = 8,
    length: Annotated[float, Option(help="Of a drive, in metres at full scale.")] = 400.0,
    seed: int = 0,
    frame_rate: Annotated[float, Option(help="In Hz.")] = 30.0,
    params: Annotated[
        Path | None,
        Option(metavar="FILE", help="A params.xml. By default a 480×300 wide-angle camera."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Render seeded drives in VISTA's format."""
    from ..traces import read_trace
    from ..traces.roads.generate import generate as render
    from ..traces.roads.generate import plan_drives

    names = map(str.lower, condition)
    plans = plan_drives(
        names, drives, seed=seed, length=length, frame_rate=frame_rate, road=road.lower()
    )
    with progress_bars() as progress:
        folders = render(plans, out, params=params, progress=progress)
    frames = sum(len(read_trace(folder).motion.times) for folder in folders)
    if as_json:
        print_json(
            {"traces": list(map(str, folders)), "frames": frames, "seconds": frames / frame_rate}
        )
    else:
        results.print(
            f"{out} has {len(folders)} drives: {frames:,} frames, {frames / frame_rate:,.0f} s of driving."
        )
