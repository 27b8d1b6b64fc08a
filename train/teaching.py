"""Samples for a student: a teacher's answers, on views that the student itself drives into.

The teacher is asked about the plain view and the student is shown an augmented one, so the student
learns to give under any lighting what the teacher gives under the recorded one.
"""

import numpy as np

from ..runtime.arrays import Floats
from ..runtime.progress import Progress
from ..sim_bridge import (
    EpisodeRules,
    FastSimulator,
    Placement,
    Road,
    Simulator,
    run_episodes,
    seeded_starts,
)
from ..sim_bridge.policies import Steering, Tick
from .models import SteeringNetwork
from .recipe import Recipe
from .samples import Samples

POOL_SHARE = 0.1  # of all the views in training, this many are put to the teacher beforehand
MAX_POOL = 100_000
DRIVEN_SHARE = 0.25  # of each batch
_DRIVEN_VIEWS = 512  # at most, between two checkpoints
_CARS = 48
_PRACTICE_LENGTH, _PRACTICE_RATE = 40.0, 10.0  # m for a road car, and Hz
_AT_ONCE = 256


class TaughtSamples(Samples):
    def __init__(
        self, road: Road, recipe: Recipe, teacher: SteeringNetwork, progress: Progress
    ) -> None:
        super().__init__(road, recipe, progress)
        self._teacher, self._progress = teacher, progress
        self._pool: tuple[Placement, Floats] | None = None

    def prepare(self, network: SteeringNetwork, step: int) -> None:
        """It depends on the checkpoint alone, so that a resumed run sees the same batches."""
        recipe = self._recipe
        if self._pool is None:
            count = min(MAX_POOL, round(POOL_SHARE * recipe.steps * recipe.batch_size) + 1)
            drawn = self.placements(count, np.random.default_rng(recipe.seed), training=True)
            self._pool = drawn, self._ask(drawn, "Asking the teacher")

        def student(simulator: Simulator, tick: Tick) -> Steering:
            return Steering(network.predict(simulator.views(tick.cars), quick=True))

        vehicle = self.road.vehicle.body  # the bare network drives, and cannot allow for a delay
        rules = EpisodeRules.of(
            vehicle, length=_PRACTICE_LENGTH * vehicle.scale, frame_rate=_PRACTICE_RATE
        )
        starts = seeded_starts(self.road, _CARS, rules, recipe.seed + step)
        driven = run_episodes(FastSimulator(self.road, self.synthesis), student, starts, rules)
        paths = [driven.placement(car, np.arange(n)) for car, n in enumerate(driven.steps_driven)]
        visited = Placement(*np.concatenate(paths, axis=1))
        chosen = np.random.default_rng([recipe.seed, step]).permutation(len(visited.distance))
        visited = visited.take(chosen[:_DRIVEN_VIEWS])
        self._driven = visited, self._ask(visited)

    def _ask(self, placement: Placement, task: str = "") -> Floats:
        answers, count = [], len(placement.distance)
        for first in range(0, count, _AT_ONCE):
            views = self.synthesis.views(placement.take(slice(first, first + _AT_ONCE)))
            answers.append(self._teacher.predict_arcs(views, quick=True))
            if task:
                self._progress(task, first + len(views), count)
        return np.concatenate(answers)

    def examples(self, count: int, random: np.random.Generator) -> tuple[Placement, Floats]:
        assert self._pool is not None
        own = round(DRIVEN_SHARE * count)
        places, labels = [], []
        for (placement, answers), share in ((self._pool, count - own), (self._driven, own)):
            chosen = random.integers(len(answers), size=share)
            places.append(placement.take(chosen))
            labels.append(answers[chosen])
        return Placement(*np.concatenate(places, axis=1)), np.concatenate(labels)
