"""steerline train"""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from .console import print_json, progress_bars, results
from .options import Arch, Json, Traces, WholeRecipe


def train(
    traces: Traces,
    arch: Arch = "steernet",
    out: Annotated[Path | None, Option(metavar="RUN", help="By default runs/ARCH.")] = None,
    *,
    recipe: WholeRecipe,
    as_json: Json = False,
) -> None:
    """Train a network on recorded drives. The same command resumes an interrupted run."""
    from .. import train as training
    from ..train.curves import PICTURE_FILE
    from ..train.models import find_architecture
    from ..train.run import RUNS_FOLDER

    folder = out or RUNS_FOLDER / find_architecture(arch).folder_name
    with progress_bars() as progress:
        run = training.train(arch, traces, folder, recipe, progress)
    last = run.history()[-1]
    if as_json:
        print_json({"run": str(folder), "steps": last.step, "validation_loss": last.validation})
        return
    results.print(
        f"RMS error on held-out road: {last.validation**0.5:.4f} 1/m ({folder / PICTURE_FILE})"
    )
    results.print(f"Next: export-model --run {shlex.quote(str(folder))}")
