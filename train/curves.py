"""A run's losses, as a table and a picture."""

import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from ..runtime.storage import staged_file
from .run import Losses

TABLE_FILE = "loss.csv"
PICTURE_FILE = "loss.png"


def write_curves(folder: Path, title: str, history: Sequence[Losses]) -> None:
    rows = [f"{losses.step},{losses.training:.6g},{losses.validation:.6g}" for losses in history]
    with staged_file(folder / TABLE_FILE) as partial:
        partial.write_text("\n".join(["step,training_mse,validation_mse", *rows, ""]))

    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    steps = [losses.step for losses in history]
    for kind, label in (("training", "training (augmented)"), ("validation", "held-out road")):
        axes.plot(
            steps, [math.sqrt(getattr(losses, kind)) for losses in history], ".-", label=label
        )
    axes.set(title=title, xlabel="step", ylabel="RMS error of curvature (1/m)", xlim=0, ylim=0)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    with staged_file(folder / PICTURE_FILE) as partial:
        figure.savefig(partial, dpi=120)
