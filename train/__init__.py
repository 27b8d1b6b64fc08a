"""Training: models, samples, recipes and runs. Needs the `train` extra."""

from .loop import train
from .recipe import Recipe, named_recipe
from .run import Run

__all__ = ["Recipe", "Run", "named_recipe", "train"]
