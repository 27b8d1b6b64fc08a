"""Closed loop: roads from traces, view synthesis, simulators, episodes and their scores."""

from .disturbances import Disturbances
from .episodes import EpisodeRules, Outcomes, run_episodes, seeded_starts
from .policies import DriverPolicy, expert, straight
from .road import Placement, Road
from .scores import Score, score
from .simulators.base import Simulator
from .simulators.fast import FastSimulator
from .views import ViewSynthesis

__all__ = [
    "Disturbances",
    "DriverPolicy",
    "EpisodeRules",
    "FastSimulator",
    "Outcomes",
    "Placement",
    "Road",
    "Score",
    "Simulator",
    "ViewSynthesis",
    "expert",
    "run_episodes",
    "score",
    "seeded_starts",
    "straight",
]
