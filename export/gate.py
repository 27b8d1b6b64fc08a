"""The gate: evidence that a variant steers as float32 does."""

import functools
import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np

from ..runtime.arrays import Floats, Outputs, Pixels
from ..runtime.bundle import Bundle
from ..runtime.camera import Vehicle
from ..runtime.engines import Engine, EngineSpec
from ..runtime.engines.open_vino import OpenVinoEngine
from ..runtime.errors import EngineError
from ..runtime.hardware import usable_cores
from ..runtime.limits import Limits
from ..runtime.manifest import Evidence, Manifest, PairedEpisodes, Precision, Variant
from ..runtime.pacing import timed
from ..runtime.parity import Output, OutputError, output_objection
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
PROBES = 256  # the first of them, which the bundle keeps
EPISODES = 100
MAX_EXTRA_CRASHES = 1
MAX_OFFSET_RISE = 0.05  # m, for a road car
MAX_SHARE_AT_FULL_LOCK = 0.9  # of the views, which lie to both sides of the path

_NEARLY = 0.99  # a tanh never quite reaches its end
_BATCH = 10
_VIEWS_AT_ONCE = 200
_LONG_CHECK = 30.0  # s; a quicker check is always worth running


class BulkEngine(OpenVinoEngine):
    """For many views at once. Each core runs whole batches, which beats sharing out each layer."""

    def __init__(self, model: Path, precision: Precision) -> None:
        cores = min(usable_cores(), EPISODES // _BATCH)
        try:
            super().__init__(model, EngineSpec(self.name, precision, cores, _BATCH), streams=cores)
        except RuntimeError as problem:
            cause = str(problem).strip().splitlines()[-1]
            raise EngineError(
                f"{self.name} cannot run this network in batches: {cause}. "
                "Use one with standard operators, exported for any batch size."
            ) from None
        self._workers = [self.twin() for _ in range(cores)]

    def infer(self, views: Pixels) -> Outputs:
        share = _BATCH * math.ceil(len(views) / _BATCH / len(self._workers))
        shares = [views[first : first + share] for first in range(0, len(views), share)]
        with ThreadPoolExecutor(len(shares)) as pool:
            return _joined(list(pool.map(OpenVinoEngine.infer, self._workers, shares)))


def _joined(parts: Sequence[Outputs]) -> Outputs:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def of_probes(outputs: Outputs) -> Outputs:
    return {name: values[:PROBES] for name, values in outputs.items()}


def view_objection(
    named: Sequence[Output], precision: str, given: Outputs, expected: Outputs
) -> str:
    """The probes must pass alone too, or serving would refuse it."""
    on_probes = output_objection(named, precision, of_probes(given), of_probes(expected))
    on_all = output_objection(named, precision, given, expected)
    return on_all or (on_probes and f"on the probes, {on_probes}")


def closed_loop_objection(paired: PairedEpisodes, scale: float = 1.0) -> str:
    if not paired.informative:
        return ""
    if paired.crashes > paired.float32_crashes + MAX_EXTRA_CRASHES:
        return f"it crashes in {paired.crashes} episodes where float32 crashes in {paired.float32_crashes}"
    if paired.offset_rise > MAX_OFFSET_RISE * scale:
        return f"its mean offset is {paired.offset_rise * 100:.1f} cm above float32's"
    return ""


def share_at_full_lock(curvatures: Floats, vehicle: Vehicle, needed: float) -> float:
    """The lock is the car's; or the network's own, if that is beyond what the road has `needed`."""
    sizes = np.abs(curvatures)
    reached = min(float(sizes.max()), Limits.of(vehicle).max_curvature)
    lock = min(max(reached, needed), vehicle.tightest_turn)
    return float(np.mean(sizes >= _NEARLY * lock))


class Gate:
    """Judges the variants that `draft` lists in `folder`, on road that training never saw."""

    def __init__(
        self, folder: Path, draft: Manifest, held_out: Samples, progress: Progress
    ) -> None:
        self._folder, self._draft = folder, draft
        self._held_out, self._progress = held_out, progress
        self._view_seconds: dict[Precision, float] = {}
        self._float32 = self._engine(draft.variant("float32"))
        self.views: Pixels = held_out.plain(VIEWS, seed=1)[0]
        self.reference = self._outputs(self._float32)

    def with_better_steering(self) -> Manifest:
        """The draft, without its follower if that drives worse. The gate goes on with the result.

        The follower takes an arc to meet the road, and a network trained elsewhere may mean no such thing.
        """
        followed, with_follower = self._draft, self._float32_score
        self._draft = msgspec.structs.replace(followed, following=None)
        alone, margin = self._drive(self._float32), MAX_OFFSET_RISE * followed.vehicle.scale
        if (with_follower.crashes, with_follower.departures, with_follower.mean_offset) > (
            alone.crashes,
            alone.departures,
            alone.mean_offset + margin,
        ):
            self._float32_score = alone
        else:
            self._draft = followed
        return self._draft

    def judge_float32(self, original: Outputs) -> Variant:
        """`original` holds the network's own answers to the probes."""
        given = of_probes(self.reference)
        error = OutputError.between(given["curvature"], original["curvature"])
        objection = output_objection(self._draft.outputs, "float32", given, original)
        paired = None if objection else self._paired(self._float32_score)
        evidence = Evidence(BulkEngine.name, PROBES, error, paired)
        return Variant("float32", self._draft.variant("float32").file, evidence, objection)

    def judge(self, variant: Variant, rival: Variant | None = None) -> Variant:
        """With a `rival` that passed and runs faster, a long check is saved by leaving `variant` out."""
        precision = variant.precision

        def judged(evidence: Evidence | None, objection: str) -> Variant:
            return msgspec.structs.replace(variant, evidence=evidence, rejected=objection)

        if precision == "bfloat16" and precision not in BulkEngine.precisions():
            return judged(None, "the machine that exported it could not check it")
        engine = self._engine(variant)
        if rival is not None and not rival.rejected and self._outrun(engine, rival):
            reason = f"{rival.precision} passed and was faster, so it was not gated; --all-variants does that"
            return judged(None, reason)
        outputs = self._outputs(engine)
        error = OutputError.between(outputs["curvature"], self.reference["curvature"])
        if objection := view_objection(self._draft.outputs, precision, outputs, self.reference):
            return judged(Evidence(BulkEngine.name, VIEWS, error), objection)
        paired = self._paired(self._drive(engine))
        return judged(
            Evidence(BulkEngine.name, VIEWS, error, paired),
            closed_loop_objection(paired, self._draft.vehicle.scale),
        )

    def _paired(self, result: Score) -> PairedEpisodes:
        baseline = self._float32_score
        return PairedEpisodes(
            episodes=EPISODES,
            float32_crashes=baseline.crashes,
            crashes=result.crashes,
            offset_rise=result.mean_offset - baseline.mean_offset,
            informative=not baseline.crashes_mostly,
        )

    def _outrun(self, engine: Engine, rival: Variant) -> bool:
        sample = self.views[:_VIEWS_AT_ONCE]
        engine.infer(sample[:EPISODES])  # the first call is slow
        seconds = sum(timed(lambda: engine.infer(sample))) / len(sample)
        long_check = seconds * EPISODES * EpisodeRules().steps > _LONG_CHECK
        return long_check and seconds > self._view_seconds[rival.precision]

    @functools.cached_property
    def _float32_score(self) -> Score:
        return self._drive(self._float32)

    def _engine(self, variant: Variant) -> Engine:
        return BulkEngine(self._folder / variant.file, variant.precision)

    def _outputs(self, engine: Engine) -> Outputs:
        parts, started = [], time.perf_counter()
        for views in np.split(self.views, VIEWS // _VIEWS_AT_ONCE):
            parts.append(engine.infer(views))
            self._progress(f"Gate: {engine.spec.precision} views", len(parts) * len(views), VIEWS)
        self._view_seconds[engine.spec.precision] = (time.perf_counter() - started) / VIEWS
        return _joined(parts)

    def _drive(self, engine: Engine) -> Score:
        road, rules = self._held_out.road, EpisodeRules.for_bundle(self._draft)
        outcomes = run_episodes(
            FastSimulator(road, self._held_out.synthesis),
            DriverPolicy(Pilot(Bundle(self._folder, self._draft), engine, channels="rgb")),
            seeded_starts(road, EPISODES, rules, seed=0),
            rules,
            self._progress,
            f"Gate: {engine.spec.precision} episodes",
        )
        return score(outcomes, rules)
