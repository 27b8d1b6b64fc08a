"""The gate: evidence that a variant steers as float32 does."""

import functools
from pathlib import Path

import numpy as np

from ..runtime.arrays import Floats, Pixels
from ..runtime.engines import ENGINES, Engine, EngineSpec
from ..runtime.errors import EngineError
from ..runtime.hardware import usable_cores
from ..runtime.manifest import Evidence, Manifest, PairedEpisodes, Precision, Variant
from ..runtime.parity import OutputError
from ..runtime.pilot import Pilot
from ..runtime.progress import Progress
from ..sim_bridge import (
    DriverPolicy,
    EpisodeRules,
    FastSimulator,
    Score,
    run_episodes,
    score,
    seeded_starts,
)
from ..train.samples import Samples

VIEWS = 2000
EPISODES = 100
MAX_EXTRA_CRASHES = 1
MAX_OFFSET_RISE = 0.05  # m

_ENGINE = ENGINES["openvino"]  # the one that every install has
_BATCH = 20


def bulk_engine(model: Path, precision: Precision) -> Engine:
    """An engine set up for many views at once."""
    try:
        return _ENGINE(model, EngineSpec(_ENGINE.name, precision, usable_cores(), _BATCH))
    except RuntimeError as problem:
        raise EngineError(
            f"{_ENGINE.name} cannot run this network in batches: {str(problem).strip().splitlines()[-1]}. "
            "Use one with standard operators, exported for any batch size."
        ) from None


def closed_loop_objection(paired: PairedEpisodes) -> str:
    if not paired.informative:
        return ""
    if paired.crashes > paired.float32_crashes + MAX_EXTRA_CRASHES:
        return f"it crashes in {paired.crashes} episodes where float32 crashes in {paired.float32_crashes}"
    if paired.offset_rise > MAX_OFFSET_RISE:
        return f"its mean offset is {paired.offset_rise * 100:.1f} cm above float32's"
    return ""


class Gate:
    """Judges the variants that `draft` lists in `folder`, on road that training never saw."""

    def __init__(
        self, folder: Path, draft: Manifest, held_out: Samples, progress: Progress
    ) -> None:
        self._folder, self._draft, self._held_out, self._progress = (
            folder,
            draft,
            held_out,
            progress,
        )
        self._float32 = self._engine(draft.variant("float32"))
        self.views: Pixels = held_out.plain(VIEWS, seed=1)[0]
        self.reference: Floats = self._outputs(self._float32)

    def judge_float32(self, original: Floats) -> Variant:
        """`original` holds the network's own answers to the first views."""
        error = OutputError.between(self.reference[: len(original)], original)
        evidence = Evidence(_ENGINE.name, len(original), error)
        return Variant(
            "float32", self._draft.variant("float32").file, evidence, error.objection("float32")
        )

    def judge(self, variant: Variant) -> Variant:
        precision = variant.precision
        if precision not in _ENGINE.precisions():
            return Variant(
                precision, variant.file, None, "the machine that exported it could not check it"
            )
        engine = self._engine(variant)
        error = OutputError.between(self._outputs(engine), self.reference)
        if objection := error.objection(precision):
            return Variant(precision, variant.file, Evidence(_ENGINE.name, VIEWS, error), objection)
        baseline, result = self._float32_score, self._drive(engine)
        paired = PairedEpisodes(
            episodes=EPISODES,
            float32_crashes=baseline.crashes,
            crashes=result.crashes,
            offset_rise=result.mean_offset - baseline.mean_offset,
            informative=2 * baseline.crashes <= EPISODES,
        )
        evidence = Evidence(_ENGINE.name, VIEWS, error, paired)
        return Variant(precision, variant.file, evidence, closed_loop_objection(paired))

    @functools.cached_property
    def _float32_score(self) -> Score:
        return self._drive(self._float32)

    def _engine(self, variant: Variant) -> Engine:
        return bulk_engine(self._folder / variant.file, variant.precision)

    def _outputs(self, engine: Engine) -> Floats:
        outputs = np.empty(VIEWS, np.float32)
        for first in range(0, VIEWS, _BATCH):
            outputs[first : first + _BATCH] = engine.run(self.views[first : first + _BATCH])
            self._progress(f"Gate: {engine.spec.precision} views", first + _BATCH, VIEWS)
        return outputs

    def _drive(self, engine: Engine) -> Score:
        road, rules = self._held_out.road, EpisodeRules()
        outcomes = run_episodes(
            FastSimulator(road, self._held_out.synthesis),
            DriverPolicy(Pilot(self._draft, engine, channels="rgb")),
            seeded_starts(road, EPISODES, rules, seed=0),
            rules,
            self._progress,
            f"Gate: {engine.spec.precision} episodes",
        )
        return score(outcomes, rules)
