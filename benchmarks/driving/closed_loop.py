"""A Driver's score in closed loop, beside the controls on the same episodes."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import numpy as np

from ...runtime.arrays import Floats, Indices, Pixels
from ...runtime.driver import Driver, Measured
from ...runtime.limits import Limits
from ...runtime.progress import Progress, silent
from ...runtime.wording import counted
from ...sim_bridge.episodes import EpisodeRules, Outcomes, run_episodes, seeded_starts, stretch_of
from ...sim_bridge.policies import DriverPolicy, ExpertPolicy, Steering, Tick, expert, straight
from ...sim_bridge.road import Placement
from ...sim_bridge.scores import Score, Unfamiliar, crashes_after_clipping, score, score_unfamiliar
from ...sim_bridge.simulators import Setup, Simulator, open_simulator
from ...traces import Places
from ...traces.roads.conditions import CONDITIONS

_TIMED_STEPS = 30
_SPEED_SAMPLES = 50  # in each episode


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
    crashes_after_clipping: dict[str, int] = msgspec.field(
        default_factory=dict
    )  # by the name of the limit
    kept_from_path: int = 0  # episodes in which a command said that a limit did so
    limits: Limits | None = None
    declared: tuple[float, float] | None = (
        None  # the dead time and the lag that a follower allowed for
    )
    recorded_speed: float | None = None  # m/s, on average over the same road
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
    views: str = "warped"
    outside_share: float | None  # of the views, how much lay outside the recording, if known

    def about_the_car(self) -> list[str]:
        """Sentences on its steering, its speed and its limits."""
        time, said = self.rules.disturbances, []
        if time.delay or time.steering_lag or any(self.declared or ()):
            said.append(
                f"Commands acted {1000 * time.delay:.4g} ms late, on a wheel with "
                f"{1000 * time.steering_lag:.4g} ms of lag; the controls' too."
            )
            if self.declared is None:
                said.append("This bundle has no follower to allow for that.")
            elif self.declared != (time.delay, time.steering_lag):
                delay, lag = self.declared
                said.append(f"The follower allowed for {1000 * delay:.4g} and {1000 * lag:.4g} ms.")
        if self.rules.pace != "fixed" and self.mean_speed is not None:
            recorded = (
                f", and the recorded driver's {self.recorded_speed:.1f}"
                if self.recorded_speed
                else ""
            )
            said.append(f"The mean speed was {self.mean_speed:.1f} m/s{recorded}.")
        for limit, crashes in self.crashes_after_clipping.items():
            said.append(f"Clipping by the {limit} limit came before {crashes} of the crashes.")
        if self.kept_from_path:
            said.append(
                f"In {counted(self.kept_from_path, 'episode')}, a limit kept the car from its path, "
                "and take_over was set."
            )
        return said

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
    simulator: Simulator  # closed
    description: str  # the simulator's, of the model's episodes
    outcomes: Outcomes
    unsteered: Outcomes  # of the car that never steers
    episodes: dict[str, Indices]  # by condition
    first_view: Pixels
    path_at: Callable[[int, int], Floats | None]  # what the network predicted, by episode and step


def drive(
    driver: Driver,
    traces: Places = (),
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
    setup = Setup(manifest, traces, held_out, exact, episodes, progress)
    with open_simulator(sim, setup) as simulator:
        course, conditions = simulator.course, np.array(simulator.conditions)
        rules = rules or EpisodeRules.for_bundle(manifest)
        names = [
            name
            for name in dict.fromkeys([*CONDITIONS, *simulator.conditions])
            if name in conditions
        ]
        groups = [conditions == name for name in names] if per_condition else [None]
        drawn = [seeded_starts(course, episodes, rules, seed, stretches) for stretches in groups]
        starts = Placement(*np.concatenate(drawn, axis=1))
        faults = functools.partial(
            rules.disturbances.camera_faults, rules.steps, rules.frame_rate, seed
        )
        faulty = rules.disturbances.dropped_share or rules.disturbances.frozen_share
        told = rules.disturbances.delay if rules.disturbances.declared else None
        policy = DriverPolicy(driver, faults if faulty else None, rules.degradation, told)
        started = time.perf_counter()
        outcomes = run_episodes(simulator, policy, starts, rules, progress)
        seconds, outside_share = time.perf_counter() - started, simulator.outside_share
        description = simulator.description
        watched = progress if simulator.slow else silent
        controls = [
            run_episodes(
                simulator, ExpertPolicy(manifest, told), starts, rules, watched, "Control: expert"
            ),
            run_episodes(simulator, straight, starts, rules, watched, "Control: straight"),
        ]
        simulator_speed, first_view = _time_simulator(simulator, starts, rules)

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

    driven_in = conditions[stretch_of(course, starts)]
    by_condition: dict[str, Indices] = {
        name: np.flatnonzero(driven_in == name) for name in names if name in driven_in
    }
    overall = controlled(np.arange(len(driven_in)))
    lengths, stretch_names = course.ends - course.starts, np.array(simulator.stretch_names)
    too_short = lengths <= rules.road_needed(course.vehicle)
    ends = starts.distance + np.nanmax(outcomes.distances, axis=1, initial=0)
    vehicle = manifest.vehicle
    declared = (vehicle.steering_delay if told is None else told, vehicle.steering_lag)
    result = DriveResult(
        **msgspec.structs.asdict(overall),
        conditions={name: controlled(chosen) for name, chosen in by_condition.items()},
        statuses=dict(policy.statuses),
        crashes_after_clipping=crashes_after_clipping(
            outcomes, rules, [policy.clipped[episode] for episode in range(len(driven_in))]
        ),
        kept_from_path=len(policy.kept_from_path),
        limits=manifest.limits,
        declared=declared if manifest.following else None,
        recorded_speed=_recorded_speed(simulator, starts.distance, ends),
        trained_on_share=simulator.trained_on_share(starts.distance, ends, setup),
        too_short_metres=float(lengths[too_short].sum()),
        too_short_traces=tuple(np.setdiff1d(stretch_names, stretch_names[~too_short]).tolist()),
        steps_per_second=overall.steps / seconds,
        simulator_steps_per_second=simulator_speed,
        model=Measured.of(driver.deployment),
        rules=rules,
        exact=simulator.exact,
        seed=seed,
        simulator=sim,
        views=simulator.views_title,
        outside_share=outside_share,
    )
    return Drive(
        result,
        simulator,
        description,
        outcomes,
        controls[1],
        by_condition,
        first_view,
        policy.path_at,
    )


def _recorded_speed(simulator: Simulator, starts: Floats, ends: Floats) -> float | None:
    """Distance over time."""
    speeds = simulator.recorded_speeds(np.linspace(starts, ends, _SPEED_SAMPLES))
    return None if speeds is None else 1 / float(np.mean(1 / speeds))


def _time_simulator(
    simulator: Simulator, starts: Placement, rules: EpisodeRules
) -> tuple[float, Pixels]:
    """Steps a second with views rendered but no model in the way; and the first of those views."""
    views: dict[int, Pixels] = {}

    def watchful_expert(simulator: Simulator, tick: Tick) -> Steering:
        views.setdefault(0, simulator.views(tick.cars)[0])
        return expert(simulator, tick)

    length = min(rules.length, _TIMED_STEPS * rules.speed / rules.frame_rate)
    brief = msgspec.structs.replace(rules, length=length, pace="fixed")
    started, cars = time.perf_counter(), starts.take(slice(simulator.cars_at_once))
    steps = run_episodes(simulator, watchful_expert, cars, brief).steps_driven.sum()
    return float(steps / (time.perf_counter() - started)), views[0]
