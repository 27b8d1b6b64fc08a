import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from painted import write_trace

from steerline.runtime import Pilot, TraceError
from steerline.sim_bridge import (
    DriverPolicy,
    EpisodeRules,
    FastSimulator,
    Road,
    ViewSynthesis,
    expert,
    run_episodes,
    score,
    seeded_starts,
    straight,
)
from steerline.sim_bridge.policies import Steering
from steerline.sim_bridge.scores import covered_length, wilson_interval
from steerline.traces import read_trace

RULES = EpisodeRules()


def simulator_for(folder):
    road = Road([read_trace(folder)])
    return FastSimulator(road, ViewSynthesis(road))


def drive(simulator, policy, count, rules=RULES):
    return run_episodes(simulator, policy, seeded_starts(simulator.road, count, rules, 0), rules)


def test_the_expert_never_crashes_and_straight_mostly_does(long_trace):
    simulator = simulator_for(long_trace)
    ideal = score(drive(simulator, expert, 50), RULES)
    assert (ideal.crashes, ideal.departures, ideal.steps) == (0, 0, 50 * 300)
    assert score(drive(simulator, straight, 50), RULES).crashes > 40


def test_a_straight_car_leaves_a_circle_where_geometry_says(tmp_path):
    simulator = simulator_for(write_trace(tmp_path / "t", 130, lambda s: np.full_like(s, 0.01)))
    rules = EpisodeRules(start_offset=0, start_heading=0)
    outcomes = drive(simulator, straight, 1, rules)
    tangent = (102**2 - 100**2) ** 0.5
    assert score(outcomes, rules).steps == np.ceil(tangent * 3)
    assert np.nanmin(outcomes.lateral_offsets) < -2  # outside a left bend is to the right


def test_without_a_command_the_wheel_stays_where_it_was(long_trace):
    def once(simulator, tick):
        return Steering(np.full(len(tick.cars), np.nan if tick.time else 0.01))

    curvatures = drive(simulator_for(long_trace), once, 1).curvatures[0]
    np.testing.assert_allclose(curvatures[:20], 0.01)


def test_a_score_depends_on_neither_batching_nor_channel_order(long_trace, bundle, pinned):
    simulator, rules = simulator_for(long_trace), EpisodeRules(length=20)
    together = drive(
        simulator, DriverPolicy(Pilot.load(bundle.folder, channels="rgb", **pinned)), 7, rules
    )
    simulator.cars_at_once = 3
    apart = drive(
        simulator, DriverPolicy(Pilot.load(bundle.folder, channels="bgr", **pinned)), 7, rules
    )
    np.testing.assert_array_equal(together.lateral_offsets, apart.lateral_offsets)


def test_overlapping_episodes_do_not_narrow_the_interval(short_trace):
    simulator = simulator_for(short_trace)
    result = score(drive(simulator, expert, 200), RULES)
    assert result.distinct_metres < 200
    assert result.crash_rate_interval[1] > 0.5


def test_wilson_interval_matches_the_textbook():
    assert wilson_interval(0.0, 10) == pytest.approx((0, 0.2775), abs=1e-4)
    assert wilson_interval(0.5, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 20)), min_size=1))
def test_covered_length_counts_each_metre_once(spans):
    metres = {metre for start, length in spans for metre in range(start, start + length)}
    starts, lengths = np.array(spans, float).T
    assert covered_length(starts, starts + lengths) == len(metres)


def test_a_road_too_short_for_an_episode_is_refused(short_trace):
    with pytest.raises(TraceError, match=r"310 m.*--length"):
        seeded_starts(Road([read_trace(short_trace)]), 5, EpisodeRules(length=300), 0)


def test_traces_with_different_cameras_are_refused(short_trace, tmp_path):
    other = write_trace(tmp_path / "t", 20, pitch=0.1)
    with pytest.raises(TraceError, match="differ in pitch"):
        Road([read_trace(short_trace), read_trace(other)])
