"""What a bundle's network gives beside the curvature. Each output is a file that registers itself."""

from . import novelty
from .base import EXTRA_OUTPUTS, ExtraOutput, WithOutputs, register

__all__ = ["EXTRA_OUTPUTS", "ExtraOutput", "WithOutputs", "novelty", "register"]
