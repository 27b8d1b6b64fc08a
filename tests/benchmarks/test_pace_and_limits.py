import json

import msgspec
import numpy as np
import pytest
from painted import command, write_trace

from steerline.benchmarks import drive
from steerline.runtime import Bundle, Pilot
from steerline.runtime.choice import choose_engine
from steerline.runtime.options import EngineOptions
from steerline.sim_bridge import Disturbances, EpisodeRules


@pytest.fixture
def pilot_with(bundle, pinned):
    def pilot(**limits):
        own = msgspec.structs.replace(bundle.manifest.limits, **limits)
        manifest = msgspec.structs.replace(bundle.manifest, limits=own)
        changed = Bundle(bundle.folder, manifest, EngineOptions(**pinned))
        return Pilot(changed, choose_engine(changed), channels="rgb")

    return pilot


def test_the_expert_is_held_to_the_limit_and_the_crashes_are_laid_at_its_door(
    pilot_with, long_trace
):
    result = drive(pilot_with(max_lateral_acceleration=0.3), long_trace, episodes=8).result
    assert result.controls.expert >= 4
    assert result.crashes_after_clipping == {"lateral acceleration": result.crashes}
    assert result.kept_from_path >= result.crashes >= 4
    assert "lateral acceleration limit came before" in " ".join(result.about_the_car())


def test_at_the_safe_speed_the_same_limit_costs_time_and_no_crash(pilot_with, long_trace):
    def driven(pace):
        rules = EpisodeRules(pace=pace, speed=14)
        return drive(pilot_with(max_lateral_acceleration=1.2), long_trace, episodes=8, rules=rules)

    fixed, safe = driven("fixed").result, driven("safe")
    assert fixed.departures > safe.result.departures == safe.result.control_departures.expert == 0
    assert 8 < safe.result.mean_speed < 13.5
    assert np.nanmax(np.abs(np.diff(safe.outcomes.speeds))) <= 2.001 / 30
    np.testing.assert_allclose(np.nanmax(safe.outcomes.distances, axis=1), 100, atol=1)


def test_however_high_the_cap_an_episode_is_driven_to_its_end(pilot, long_trace):
    driven = drive(pilot, long_trace, episodes=3, rules=EpisodeRules(pace="safe", speed=1000))
    np.testing.assert_allclose(np.nanmax(driven.outcomes.distances, axis=1), 100, atol=1)
    assert driven.result.departures == 0


def test_the_recorded_speed_is_the_logs_own(bundle, tmp_path):
    trace = write_trace(tmp_path / "trace", 200)
    table = np.loadtxt(trace / "speed.csv", delimiter=",", skiprows=1)
    table[:, 1] = np.linspace(9, 11, len(table))
    np.savetxt(trace / "speed.csv", table, "%.12g", ",", header="time,speed", comments="")
    arguments = "drive", bundle.folder, "--traces", trace, "--episodes", 3, "--speed"
    result = json.loads(command("steerline", *arguments, "Recorded", "--json").stdout)
    assert result["mean_speed"] == pytest.approx(result["recorded_speed"], abs=0.02)
    assert 0.01 < abs(result["mean_speed"] - 10) < 1
    assert "safe:16" in command("steerline", *arguments, "safe").stderr


def test_a_delay_that_is_declared_does_less_harm(pilot, long_trace):
    def crashes(declared):
        rules = EpisodeRules(disturbances=Disturbances(delay=0.7, declared=declared))
        result = drive(pilot, long_trace, episodes=6, rules=rules).result
        return result.crashes, result.controls.expert

    assert crashes(declared=True) == (0, 0)
    assert min(crashes(declared=False)) >= 3
