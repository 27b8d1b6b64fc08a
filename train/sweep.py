"""The paper's search: first the learning rate, then weight decay and dropout at the best one."""

import logging
import math
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import msgspec

from ..runtime.errors import DivergedError, RunError
from ..runtime.figures import saved_figure
from ..runtime.jobs import claimed_job, saved_like
from ..runtime.progress import Progress, silent
from ..runtime.storage import write_csv
from ..traces import Places, as_paths
from .loop import train
from .models import find_architecture
from .recipe import Recipe
from .workers import InProcess, Workers

LEARNING_RATES = (0.01, 0.003, 0.001, 0.0003)
REGULARISERS = ((1e-6, 0.0), (1e-5, 0.0), (1e-6, 0.2), (1e-4, 0.2))  # weight decay and dropout
TRIALS = len(LEARNING_RATES) + len(REGULARISERS) - 1

SWEEP_FORMAT = 2
SETTINGS_FILE, TABLE_FILE, PICTURE_FILE = "sweep.json", "sweep.csv", "sweep.png"

_log = logging.getLogger(__name__)


class _Settings(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = SWEEP_FORMAT
    architecture: str
    recipe: Recipe


class Trial(msgspec.Struct, frozen=True):
    stage: int
    learning_rate: float
    weight_decay: float
    dropout: float
    validation_loss: float | None  # None: it diverged
    run: str

    def applied_to(self, recipe: Recipe) -> Recipe:
        return _varied(recipe, self.learning_rate, self.weight_decay, self.dropout)


def _varied(recipe: Recipe, rate: float, decay: float, dropout: float) -> Recipe:
    return msgspec.structs.replace(recipe, learning_rate=rate, weight_decay=decay, dropout=dropout)


def best_trial(trials: Sequence[Trial]) -> Trial:
    return min(
        trials,
        key=lambda trial: math.inf if trial.validation_loss is None else trial.validation_loss,
    )


def sweep(
    architecture: str,
    traces: Places,
    out: str | Path,
    recipe: Recipe,
    progress: Progress = silent,
    *,
    workers: Workers | None = None,
) -> list[Trial]:
    """Each trial is an ordinary run under `out`, so the same call resumes the search.

    With `workers`, the trials of a stage run side by side.
    """
    name, folder = find_architecture(architecture).name, Path(out)
    where, places = workers or InProcess(progress), [each.resolve() for each in as_paths(traces)]
    begun = saved_like(folder / SETTINGS_FILE, _Settings(architecture=name, recipe=recipe))
    recipe = recipe.as_begun(begun.recipe)
    trials: list[Trial] = []

    def attempt(stage: int, rate: float, decay: float, dropout: float) -> Trial:
        varied = _varied(recipe, rate, decay, dropout)
        run = folder / trial_name(varied)
        label = f"{name}, {run.name}"
        task = partial(final_loss, name, places, run.resolve(), varied)
        loss = where.run(task, label, gpu=True)
        _log.info("%s: %s", label, "diverged" if loss is None else f"validation loss {loss:.3g}")
        return Trial(stage, rate, decay, dropout, loss, str(run))

    def search(stage: int, settings: Iterable[tuple[float, float, float]]) -> None:
        trials.extend(where.each([partial(attempt, stage, *each) for each in settings]))
        write_csv(folder / TABLE_FILE, list(map(_cells, trials)))

    with claimed_job(folder / SETTINGS_FILE, _Settings(architecture=name, recipe=recipe)):
        search(1, ((rate, *REGULARISERS[0]) for rate in LEARNING_RATES))
        best = best_trial(trials)
        if best.validation_loss is None:
            raise RunError(
                "Every learning rate diverged. Try `steerline train` with a lower --learning-rate."
            )
        # The first pair is stage one's.
        search(2, ((best.learning_rate, *pair) for pair in REGULARISERS[1:]))
    _draw_box(folder / PICTURE_FILE, name, trials)
    return trials


def trial_name(recipe: Recipe) -> str:
    return f"lr{recipe.learning_rate:g}-wd{recipe.weight_decay:g}-dropout{recipe.dropout:g}"


def final_loss(
    architecture: str, traces: Places, out: Path, recipe: Recipe, progress: Progress
) -> float | None:
    """Trains a run, and gives its validation loss. None: it diverged."""
    try:
        return train(architecture, traces, out, recipe, progress).history()[-1].validation
    except DivergedError:
        return None


def _cells(trial: Trial) -> dict[str, object]:
    loss = "diverged" if trial.validation_loss is None else f"{trial.validation_loss:.6g}"
    settings = {name: f"{getattr(trial, name):g}" for name in trial.__struct_fields__[:4]}
    return {**settings, "validation_loss": loss, "run": Path(trial.run).name}


def _draw_box(path: Path, name: str, trials: Sequence[Trial]) -> None:
    scored = [(t.validation_loss, t) for t in trials if t.validation_loss is not None]
    scored.sort(key=lambda pair: pair[0])
    with saved_figure(path, 7.5, 3.8, dpi=120) as figure:
        box, dots = figure.subplots(2, sharex=True, height_ratios=(1, 3))
        losses = [loss for loss, _ in scored]
        box.boxplot(
            losses, whis=(0, 100), orientation="horizontal", widths=0.6, tick_labels=["all trials"]
        )
        dots.plot(
            losses,
            [
                f"rate {t.learning_rate:g}, decay {t.weight_decay:g}, dropout {t.dropout:g}"
                for _, t in scored
            ],
            "o",
        )
        dots.invert_yaxis()
        dots.grid(alpha=0.3)
        dots.ticklabel_format(axis="x", style="sci", scilimits=(0, 0), useMathText=True)
        dots.set_xlabel("validation loss (1/m²)")
        diverged = len(trials) - len(scored)
        box.set_title(name + (f" ({diverged} diverged, not shown)" if diverged else ""))
