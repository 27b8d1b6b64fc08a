"""A Driver's score in closed loop, beside the controls on the same episodes."""

import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from ..runtime.arrays import Floats
from ..runtime.driver import Driver
from ..runtime.errors import TraceError
from ..runtime.manifest import Manifest
from ..runtime.progress import Progress, silent
from ..sim_bridge import (
    DriverPolicy,
    EpisodeRules,
    FastSimulator,
    Road,
    Score,
    Simulator,
    ViewSynthesis,
    expert,
    run_episodes,
    score,
    seeded_starts,
    straight,
)
from ..sim_bridge.policies import Tick
from ..traces import find_traces
from .target import Measured


class Controls(msgspec.Struct, frozen=True):
    """Crashes on the same episodes."""

    expert: int
    straight: int


class DriveResult(Score, frozen=True, kw_only=True):
    controls: Controls
    statuses: dict[str, int]  # of the commands
    trained_on_share: float  # of the road; above zero, the score flatters the model
    steps_per_second: float  # through the driver
    simulator_steps_per_second: float  # rendering and stepping alone
    model: Measured
    rules: EpisodeRules
    seed: int


def drive(
    driver: Driver,
    traces: Sequence[str | Path],
    *,
    episodes: int = 200,
    rules: EpisodeRules = EpisodeRules(),  # noqa: B008  (frozen)
    seed: int = 0,
    held_out: bool = False,
    progress: Progress = silent,
) -> DriveResult:
    """Drive seeded episodes. `held_out` keeps to the stretches that training set aside."""
    manifest = driver.deployment.manifest
    road = _road(traces, manifest, held_out)
    starts = seeded_starts(road, episodes, rules, seed)
    simulator = FastSimulator(road, ViewSynthesis(road, progress))

    policy = DriverPolicy(driver)
    started = time.perf_counter()
    result = score(run_episodes(simulator, policy, starts, rules, progress), rules)
    driven = time.perf_counter()
    ideal = score(run_episodes(simulator, _watchful_expert, starts, rules), rules)
    simulated = time.perf_counter()
    unsteered = run_episodes(simulator, straight, starts, rules)
    return DriveResult(
        **msgspec.structs.asdict(result),
        controls=Controls(ideal.crashes, int(unsteered.crashed.sum())),
        statuses=dict(policy.statuses),
        trained_on_share=0.0 if held_out else _trained_on_share(road, manifest),
        steps_per_second=result.steps / (driven - started),
        simulator_steps_per_second=ideal.steps / (simulated - driven),
        model=Measured.of(driver.deployment),
        rules=rules,
        seed=seed,
    )


def _watchful_expert(simulator: Simulator, tick: Tick) -> Floats:
    """The expert with its views rendered, which times the simulator with no model in the way."""
    simulator.views(tick.cars)
    return expert(simulator, tick)


def _road(places: Sequence[str | Path], manifest: Manifest, held_out: bool) -> Road:
    traces = find_traces(places)
    for trace in traces:
        if manifest.trained and (differences := manifest.camera.differences(trace.camera)):
            raise TraceError(
                f"The camera of {trace.folder} differs from the model's in {', '.join(differences)}. "
                "Drive on traces from the camera that the model was trained for."
            )
    if not held_out:
        return Road(traces)
    given = {trace.fingerprint for trace in traces}
    stretches = [stretch for stretch in manifest.provenance.validation if stretch.trace in given]
    if not stretches:
        raise TraceError(
            "Training held out no stretch of these traces. Give the traces that the model was "
            "trained on, or leave out --held-out."
        )
    return Road(traces, stretches)


def _trained_on_share(road: Road, manifest: Manifest) -> float:
    fingerprints = np.array([trace.fingerprint for trace in road.traces])
    seen = np.isin(fingerprints, list(manifest.provenance.traces))[road.trace_index]
    for stretch in manifest.provenance.validation:
        within = (road.frame_numbers >= stretch.first_frame) & (
            road.frame_numbers <= stretch.last_frame
        )
        seen &= ~(within & (fingerprints == stretch.trace)[road.trace_index])
    return float(seen.mean())
