"""A run's losses, as a table, a picture and TensorBoard's events."""

import math
from collections.abc import Sequence
from pathlib import Path

import msgspec
from torch.utils.tensorboard import SummaryWriter

from ..runtime.figures import saved_figure
from ..runtime.storage import write_csv
from .run import Losses

TABLE_FILE = "loss.csv"
PICTURE_FILE = "loss.png"
BOARD_FOLDER = "tensorboard"


class LossBoard:
    """Starts again from the checkpoint's history, so that a resumed run has each point once."""

    def __init__(self, folder: Path, history: Sequence[Losses]) -> None:
        for earlier in (folder / BOARD_FOLDER).glob("events.out.tfevents.*"):
            earlier.unlink()
        # Absolute, or a folder with a name like s3: would be taken for an address.
        self._writer = SummaryWriter(str((folder / BOARD_FOLDER).resolve()))
        for losses in history:
            self.add(losses)

    def add(self, losses: Losses) -> None:
        self._writer.add_scalar("loss/training", losses.training, losses.step)
        self._writer.add_scalar("loss/validation", losses.validation, losses.step)
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


def write_curves(folder: Path, title: str, history: Sequence[Losses]) -> None:
    rows = [
        {"step": step, "training_mse": f"{training:.6g}", "validation_mse": f"{validation:.6g}"}
        for step, training, validation in map(msgspec.structs.astuple, history)
    ]
    write_csv(folder / TABLE_FILE, rows)
    with saved_figure(folder / PICTURE_FILE, 6.4, 3.6, dpi=120) as figure:
        axes = figure.subplots()
        steps = [losses.step for losses in history]
        for kind, label in (("training", "training (augmented)"), ("validation", "held-out road")):
            axes.plot(
                steps, [math.sqrt(getattr(losses, kind)) for losses in history], ".-", label=label
            )
        axes.set(title=title, xlabel="step", ylabel="RMS error of curvature (1/m)", xlim=0, ylim=0)
        axes.grid(alpha=0.3)
        axes.legend(frameon=False)
