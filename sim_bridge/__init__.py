"""Closed loop: roads from traces, view synthesis, the fast simulator, episodes and their scores."""

from .disturbances import Disturbances
from .episodes import EpisodeRules, Outcomes, run_episodes, seeded_starts
from .policies import DriverPolicy, expert, straight
from .road import Placement, Road
from .scores import Score, score
from .simulator import FastSimulator, Simulator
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
