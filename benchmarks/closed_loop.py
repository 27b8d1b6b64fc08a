"""A Driver's score in closed loop, beside the controls on the same episodes."""

import contextlib
import functools
import time
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from ..runtime.arrays import Floats, Indices, Mask
from ..runtime.driver import Driver
from ..runtime.errors import SettingError, TraceError
from ..runtime.manifest import Manifest
from ..runtime.progress import Progress, silent
from ..sim_bridge import (
    DriverPolicy,
    EpisodeRules,
    FastSimulator,
    Outcomes,
    Placement,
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
from ..sim_bridge.real_vista import VistaSimulator
from ..sim_bridge.repeats import distinct_road, trained_on
from ..sim_bridge.scores import Unfamiliar, score_unfamiliar
from ..traces import Places, find_traces
from ..traces.roads.conditions import CONDITIONS
from ..traces.roads.plan import read_plan
from .target import Measured

RECORDED = "recorded"  # the condition of a trace that was not generated
SIMULATORS = ("fast", "vista", "vista-raw")  # the last keeps VISTA's black border
_TIMED_STEPS = 30


class Controls(msgspec.Struct, frozen=True):
    """Crashes on the same episodes."""

    expert: int
    straight: int


class ControlledScore(Score, frozen=True, kw_only=True):
    controls: Controls
    control_departures: Controls
    unfamiliar: Unfamiliar | None  # None for a model with no novelty score


class DriveResult(ControlledScore, frozen=True, kw_only=True):
    conditions: dict[str, ControlledScore]
    statuses: dict[str, int]  # of the commands
    trained_on_share: float  # of the road driven; above zero, the score flatters the model
    too_short_metres: float = 0.0  # in stretches that no episode fits on
    too_short_traces: tuple[str, ...] = ()  # those with no other stretch
    steps_per_second: float  # through the driver
    simulator_steps_per_second: float  # rendering and stepping alone
    model: Measured
    rules: EpisodeRules
    exact: bool
    seed: int
    simulator: str
    outside_share: float | None  # of VISTA's views, how much lay outside the recording

    def doubts(self) -> list[str]:
        """What a reader should know before trusting the score."""
        doubts = []
        if self.trained_on_share:
            doubts.append(
                f"{max(self.trained_on_share, 0.01):.0%} of the road driven was used in training, "
                "which flatters the score. Use other traces, or --held-out."
            )
        if self.too_short_metres:
            names = ", ".join(self.too_short_traces)
            doubts.append(
                f"{self.too_short_metres:,.0f} m lie in stretches too short for an episode, and were "
                f"not driven{f', among them all of {names}' if names else ''}. "
                "A shorter --length reaches more."
            )
        if not self.controls.straight:
            doubts.append(
                "A car that never steers does not crash here, so these episodes prove little."
            )
        if self.controls.expert:
            doubts.append(f"Even the expert crashes in {self.controls.expert} of these episodes.")
        return doubts


@dataclass(frozen=True)
class Drive:
    """A result, and the episodes behind it."""

    result: DriveResult
    road: Road
    outcomes: Outcomes
    episodes: dict[str, Indices]  # by condition
    unsteered: Outcomes  # of the car that never steers


def drive(
    driver: Driver,
    traces: Places,
    *,
    episodes: int = 200,
    rules: EpisodeRules | None = None,
    seed: int = 0,
    held_out: bool = False,
    exact: bool = False,
    per_condition: bool = False,
    sim: str = "fast",
    progress: Progress = silent,
) -> Drive:
    """Drive seeded episodes.

    `held_out` keeps to the stretches that training set aside. `exact` renders generated roads from
    the true pose. With `per_condition`, each condition gets `episodes` of its own. `sim` is
    one of `SIMULATORS`.
    """
    manifest = driver.deployment.manifest
    road = _road(traces, manifest, held_out, progress)
    rules = rules or EpisodeRules.of(road.vehicle)
    conditions = _stretch_conditions(road)
    names = [name for name in (*CONDITIONS, RECORDED) if name in conditions]
    groups = [conditions == name for name in names] if per_condition else [None]
    drawn = [seeded_starts(road, episodes, rules, seed, stretches) for stretches in groups]
    starts = Placement(*np.concatenate(drawn, axis=1))
    faults = functools.partial(
        rules.disturbances.camera_faults, rules.steps, rules.frame_rate, seed
    )
    faulty = rules.disturbances.dropped_share or rules.disturbances.frozen_share
    policy = DriverPolicy(driver, faults if faulty else None, rules.degradation)
    with _simulator(road, sim, exact, len(starts.distance), progress) as simulator:
        started = time.perf_counter()
        outcomes = run_episodes(simulator, policy, starts, rules, progress)
        seconds = time.perf_counter() - started
        outside_share = simulator.outside_share if isinstance(simulator, VistaSimulator) else None
        watched = silent if sim == "fast" else progress
        controls = [
            run_episodes(simulator, control, starts, rules, watched, f"Control: {control.__name__}")
            for control in (expert, straight)
        ]
        simulator_speed = _simulator_speed(simulator, starts, rules)

    def controlled(chosen: Indices) -> ControlledScore:
        own, ideal, unsteered = (score(each.take(chosen), rules) for each in (outcomes, *controls))
        return ControlledScore(
            **msgspec.structs.asdict(own),
            controls=Controls(ideal.crashes, unsteered.crashes),
            control_departures=Controls(ideal.departures, unsteered.departures),
            unfamiliar=score_unfamiliar(
                outcomes.take(chosen),
                rules,
                [policy.unfamiliar[episode] for episode in chosen.tolist()],
            )
            if policy.scored_novelty
            else None,
        )

    driven_in = conditions[road.stretch_index[road.nearest_frames(starts.distance)]]
    by_condition: dict[str, Indices] = {
        name: np.flatnonzero(driven_in == name) for name in names if name in driven_in
    }
    overall = controlled(np.arange(len(driven_in)))
    too_short = road.ends - road.starts <= rules.road_needed(road.vehicle)
    drivable = {road.stretches[index].trace for index in np.flatnonzero(~too_short)}
    seen = trained_on(road, manifest.provenance, progress)
    result = DriveResult(
        **msgspec.structs.asdict(overall),
        conditions={name: controlled(chosen) for name, chosen in by_condition.items()},
        statuses=dict(policy.statuses),
        trained_on_share=float(seen[_frames_driven(road, outcomes)].mean()),
        too_short_metres=float(np.sum((road.ends - road.starts)[too_short])),
        too_short_traces=tuple(
            trace.folder.resolve().name
            for trace in road.traces
            if trace.fingerprint not in drivable
        ),
        steps_per_second=overall.steps / seconds,
        simulator_steps_per_second=simulator_speed,
        model=Measured.of(driver.deployment),
        rules=rules,
        exact=exact,
        seed=seed,
        simulator=sim,
        outside_share=outside_share,
    )
    return Drive(result, road, outcomes, by_condition, controls[1])


def _stretch_conditions(road: Road) -> "np.ndarray[tuple[int], np.dtype[np.str_]]":
    plans = {trace.fingerprint: read_plan(trace.folder) for trace in road.traces}
    return np.array(
        [plan.condition if (plan := plans[part.trace]) else RECORDED for part in road.stretches]
    )


def _simulator(
    road: Road, sim: str, exact: bool, episodes: int, progress: Progress
) -> contextlib.AbstractContextManager[Simulator]:
    if sim not in SIMULATORS:
        raise SettingError(f"There is no simulator {sim!r}. Choose from: {', '.join(SIMULATORS)}.")
    if sim != "fast":
        if exact:
            raise SettingError("VISTA only warps recorded frames. Leave out --exact or --sim.")
        progress("Starting VISTA", 0, 1)
        vista = VistaSimulator(road, fill_border=sim == "vista", cars=episodes)
        progress("Starting VISTA", 1, 1)
        return vista
    if not exact:
        return contextlib.nullcontext(FastSimulator(road, ViewSynthesis(road, progress)))
    from ..sim_bridge.exact import ExactViews  # needs numba, which serving does without

    return contextlib.nullcontext(FastSimulator(road, ExactViews(road, progress)))


def _simulator_speed(simulator: Simulator, starts: Placement, rules: EpisodeRules) -> float:
    """Steps a second with views rendered but no model in the way, over the episodes' first steps."""

    def watchful_expert(simulator: Simulator, tick: Tick) -> Floats:
        simulator.views(tick.cars)
        return expert(simulator, tick)

    brief = msgspec.structs.replace(rules, length=rules.length * min(1, _TIMED_STEPS / rules.steps))
    started = time.perf_counter()
    outcomes = run_episodes(
        simulator, watchful_expert, starts.take(slice(simulator.cars_at_once)), brief
    )
    return float(np.isfinite(outcomes.distances).sum() / (time.perf_counter() - started))


def _road(places: Places, manifest: Manifest, held_out: bool, progress: Progress) -> Road:
    traces = find_traces(places)
    if manifest.trained:
        traces = [
            replace(trace.seen_by(manifest.camera), vehicle=manifest.vehicle) for trace in traces
        ]
    if not held_out:
        return distinct_road(traces, progress)
    given = {trace.fingerprint for trace in traces}
    stretches = [stretch for stretch in manifest.provenance.validation if stretch.trace in given]
    if not stretches:
        raise TraceError(
            "Training held out no stretch of these traces. Give the traces that the model was "
            "trained on, or leave out --held-out."
        )
    return Road(traces, stretches)


def _frames_driven(road: Road, outcomes: Outcomes) -> Mask:
    starts, driven = outcomes.starts.distance, np.zeros(len(road.distances), bool)
    ends = starts + np.nanmax(outcomes.distances, axis=1, initial=0)
    for first, last in zip(road.nearest_frames(starts), road.nearest_frames(ends), strict=True):
        driven[first : last + 1] = True
    return driven
