import json

import cv2
import gymnasium
import msgspec
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from inside import changed
from painted import command

from steerline.benchmarks import drive
from steerline.benchmarks.driving.delays import find_delay_limit
from steerline.benchmarks.driving.pairing import pair_drives
from steerline.runtime import SteerlineError
from steerline.sim_bridge import Disturbances, EpisodeRules, FastSimulator
from steerline.sim_bridge.disturbances import Wheels

PINS = ("--engine", "openvino", "--precision", "float32")


def step_response(steps, initial=0.0, **disturbances):
    wheels = Wheels(np.array([initial]), Disturbances(**disturbances), 20)
    return [float(wheels.steer(np.arange(1), np.ones(1))[0]) for _ in range(steps)]


def test_a_delay_is_exact_within_a_step_and_the_recorded_driver_steers_until_then():
    assert step_response(2) == [1, 1]
    assert step_response(4, delay=0.11) == pytest.approx([0, 0, 0.8, 1])
    assert step_response(3, 0.5, delay=0.1) == pytest.approx([0.5, 0.5, 1])
    assert Wheels(np.ones(1), Disturbances(), 20).steer(np.arange(1), np.full(1, np.nan)) == 1


def test_steering_lag_follows_the_first_order_law():
    # The integral of 1 − exp(−t/τ), at τ = 0.2 s and t = 0.5 s.
    expected = 0.5 - 0.2 * (1 - np.exp(-2.5))
    assert sum(step_response(10, steering_lag=0.2)) / 20 == pytest.approx(expected)


def test_camera_faults_have_the_shares_and_lengths_asked_for():
    dropped, frozen = Disturbances(dropped_share=0.1, frozen_share=0.2).camera_faults(
        90000, 30, 0, 0
    )
    assert (dropped.mean(), frozen.mean()) == pytest.approx((0.1, 0.2), abs=0.015)
    edges = np.flatnonzero(np.diff(frozen))
    assert not np.any(np.diff(edges)[1:] % 9)  # 0.3 s
    with pytest.raises(SteerlineError, match="delay"):
        Disturbances(delay=float("nan"))


def test_a_disturbed_score_is_the_same_at_any_batch_size(pilot, long_trace, monkeypatch):
    disturbances = Disturbances(delay=0.05, steering_lag=0.1, dropped_share=0.1, frozen_share=0.2)
    options = {"episodes": 7, "rules": EpisodeRules(length=30, disturbances=disturbances)}
    together = drive(pilot, [long_trace], **options)
    monkeypatch.setattr(FastSimulator.__init__, "__defaults__", (2,))
    apart = drive(pilot, [long_trace], **options)
    np.testing.assert_array_equal(together.outcomes.lateral_offsets, apart.outcomes.lateral_offsets)
    assert together.result.statuses["dropped"] == pytest.approx(63, abs=20)
    assert together.result.statuses["held"] > 20  # the safety rules saw the frozen frames
    assert (
        drive(pilot, [long_trace], **options, seed=1).result.rms_offset != apart.result.rms_offset
    )


def test_the_delay_search_finds_the_first_extra_crash(pilot, short_trace):
    template = drive(pilot, [short_trace], episodes=10, rules=EpisodeRules(length=2)).result
    limit = find_delay_limit(
        lambda ms: msgspec.structs.replace(template, crashes=1 + max(0, (ms - 261) // 70))
    )
    assert (limit.crashes_from_ms, limit.points[-1].delay_ms) == (340, 700)
    assert find_delay_limit(lambda ms: template).crashes_from_ms is None
    with pytest.raises(SteerlineError, match="with no delay"):
        find_delay_limit(lambda ms: msgspec.structs.replace(template, crashes=6))


def test_delay_limit_finds_and_plots_a_real_one(service, long_trace, tmp_path):
    arguments = ("delay-limit", service, "--traces", long_trace, "--episodes", 4, "--json")
    arguments += ("--undeclared",)
    limit = json.loads(command("steerline", *arguments, cwd=tmp_path).stdout)
    # Pursuit of a goal 0.7 s ahead loses its stability near half a second.
    assert 200 < limit["crashes_from_ms"] < 1000
    assert limit["undelayed"]["trained_on_share"] > 0.5
    assert ".png" in command("steerline", *arguments, "--plot", "notes.json", cwd=tmp_path).stderr
    assert limit["points"][0]["crashes"] == 0
    assert cv2.imread(str(tmp_path / "delay-limit.png")).std() > 10


def test_the_release_check_sets_the_exit_status_and_pairs_episodes(bundle, other_trace):
    arguments = ("drive", bundle.folder, "--traces", other_trace, "--episodes", 6, "--json", *PINS)
    passed = command(
        "steerline",
        *arguments,
        "--max-crash-rate",
        0.8,
        "--against",
        bundle.folder,
        "--delay-ms",
        "measured",
    )
    assert passed.returncode == 0, passed.stderr
    result = json.loads(passed.stdout)
    assert result["release_check"]["passed"]
    assert result["rules"]["disturbances"]["delay"] > 0
    assert (result["against"]["other"]["episodes"], result["against"]["p_value"]) == (6, 1)
    failed = command("steerline", *arguments, "--max-crash-rate", 0.1, "--dropped-frames", 1)
    assert (failed.returncode, json.loads(failed.stdout)["statuses"].keys()) == (3, {"dropped"})
    idle = command(
        "steerline", *arguments, "--max-crash-rate", 1, "--dropped-frames", 1, "--length", 2
    )
    assert (idle.returncode, "never steered" in idle.stderr, "prove little" in idle.stderr) == (
        3,
        True,
        True,
    )


def test_a_worse_driver_is_told_apart_by_pieces_of_road_and_not_by_episodes(pilot, long_trace):
    manifest = pilot.deployment.manifest
    limits = msgspec.structs.replace(manifest.limits, max_curvature=1e-6)
    stiff = changed(pilot, limits=limits)
    worse, good = (drive(each, [long_trace], episodes=30) for each in (stiff, pilot))
    paired = pair_drives(worse, good)
    assert (paired.only_this_crashed, paired.only_other_crashed) == (worse.result.crashes, 0)
    assert (paired.worse_pieces, paired.p_value) == (7, 2 / 2**7)  # 690 m of starts
    with pytest.raises(SteerlineError, match="paired"):
        pair_drives(
            good, drive(pilot, [long_trace], episodes=30, seed=1, rules=EpisodeRules(length=2))
        )


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_the_gymnasium_environment(long_trace):
    env = gymnasium.make("steerline.sim_bridge.gym:Steerline-v0", traces=long_trace)
    check_env(env.unwrapped)

    def episode(policy):
        (_, info), rewards, crashed, finished = env.reset(seed=3), [], False, False
        while not (crashed or finished):
            _, reward, crashed, finished, info = env.step(np.float32([policy(info)]))
            rewards.append(reward)
        return crashed, len(rewards), np.mean(rewards)

    assert episode(lambda info: info["expert_curvature"]) == (
        False,
        300,
        pytest.approx(0.95, abs=0.05),
    )
    assert episode(lambda info: 0.05)[0]
