"""steerline sweep"""

import contextlib
import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from .console import print_json, print_table, progress_bars, results
from .options import Arch, Json, Ray, SearchRecipe, Traces


def sweep(
    traces: Traces,
    arch: Arch = "steernet",
    out: Annotated[Path | None, Option(metavar="DIR", help="By default runs/ARCH-sweep.")] = None,
    *,
    recipe: SearchRecipe,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Search learning rate, then weight decay and dropout, in seven runs. The same command resumes."""
    from ..train import sweep as search
    from ..train.cluster import ray_workers
    from ..train.models import find_architecture
    from ..train.run import RUNS_FOLDER

    name = find_architecture(arch).folder_name
    folder = out or RUNS_FOLDER / f"{name}-sweep"
    cluster = ray_workers(ray, folder) if ray else contextlib.nullcontext()
    with cluster as workers, progress_bars() as progress:
        trials = search.sweep(arch, traces, folder, recipe, progress, workers=workers)
    best = search.best_trial(trials)
    if as_json:
        print_json({"best": best, "trials": trials})
        return
    rows = [
        (
            trial.stage,
            *(f"{value:g}" for value in (trial.learning_rate, trial.weight_decay, trial.dropout)),
            "diverged" if trial.validation_loss is None else f"{trial.validation_loss:.3e}",
            "best" if trial is best else "",
        )
        for trial in trials
    ]
    print_table(("stage", "learning rate", "weight decay", "dropout", "validation loss", ""), rows)
    results.print(f"Box plot: {folder / search.PICTURE_FILE}")
    results.print(f"Next: export-model --run {shlex.quote(best.run)} --out bundles/{name}")
