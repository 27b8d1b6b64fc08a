"""Latency beside other serving stacks, in one interleaved run. Needs the `peers` extra."""

from .race import Comparison, RaceSettings, compare
from .survey import Survey, survey

__all__ = ["Comparison", "RaceSettings", "Survey", "compare", "survey"]
