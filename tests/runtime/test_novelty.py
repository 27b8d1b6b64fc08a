import json

import numpy as np
import pytest
from painted import command, road_frame, squares

from steerline.benchmarks import drive
from steerline.runtime.camera import Vehicle
from steerline.runtime.command import FrameInfo
from steerline.runtime.parity import NOVELTY
from steerline.runtime.safety import Limits, Stream
from steerline.sim_bridge import EpisodeRules, Outcomes
from steerline.sim_bridge.degradations import KINDS, Degradation
from steerline.sim_bridge.scores import score_unfamiliar


def statuses(novelties, period=1 / 32):
    stream = Stream(Vehicle(), Limits())
    commands = [
        stream.steer(0.01, FrameInfo("", n, n * period, 0.0, 5.0), each)
        for n, each in enumerate(novelties)
    ]
    assert all(each.curvature == 0.01 and each.usable for each in commands)
    assert [each.novelty for each in commands] == novelties
    return "".join(each.status.value[0] for each in commands)


def test_the_status_comes_when_novelty_stays_high_and_clears_within_a_second():
    assert statuses([0.5] * 3 + [2.0] * 99 + [0.5] * 30) == "o" * 12 + "u" * 112 + "o" * 8
    assert set(
        statuses([0.5, 0.5, 9.0] * 50) + statuses([None] * 50) + statuses([0.5, 9.0], period=60)
    ) == {"o"}


def test_a_lone_frame_is_judged_by_itself_and_a_lost_score_counts_as_high():
    lone = [
        Stream(Vehicle(), Limits()).steer(0, FrameInfo(None, 0, 0.0), each).status
        for each in (0.9, 1.1)
    ]
    assert lone == ["ok", "unfamiliar"]
    assert statuses([2.0] * 11) == statuses([0.5] + [None] * 10) == "o" * 10 + "u"


def test_held_out_road_is_familiar_and_a_scene_with_no_road_is_not(pilot, long_trace):
    result = drive(pilot, [long_trace], episodes=10, held_out=True).result
    assert result.unfamiliar.frame_share < 0.01
    for step in range(15):
        pilot.clock.sleep(1 / 30)
        answer = pilot.steer(squares(step))
    assert (answer.status, answer.usable) == ("unfamiliar", True)
    assert answer.novelty > 1


def test_a_variant_whose_novelty_has_drifted_fails_the_gate():
    reference = np.full(10, 0.6)
    assert NOVELTY.objection("int8", reference + 0.2, reference)
    assert NOVELTY.objection("int8", reference * np.nan, reference)
    assert not NOVELTY.objection("int8", reference + 0.01, reference)


def test_only_a_second_of_warning_counts():
    driven = np.zeros((4, 100))
    driven[:3, 50:] = np.nan
    outcomes = Outcomes(
        None, driven, driven, driven, driven, driven, np.array([True, True, True, False])
    )
    found = score_unfamiliar(outcomes, EpisodeRules(), [[20, 21], [21], [], [70, 71]])
    assert not score_unfamiliar(outcomes, EpisodeRules(frame_rate=10), [[5]] * 4).crashes_foretold
    assert (found.crashes_foretold, found.in_good_episodes, found.frame_share) == (1, 1, 5 / 250)


@pytest.mark.parametrize("kind", KINDS)
def test_a_degradation_grows_with_its_strength_and_depends_only_on_the_episode(kind):
    views = np.stack([road_frame()[110:158, 80:240]] * 2)
    spoilt = [
        Degradation(kind, strength).apply(views, np.array([3, 6]), 9) for strength in (0.2, 0.6, 1)
    ]
    changes = [np.abs(each.astype(int) - views).mean() for each in spoilt]
    assert 0 < changes[0] < changes[1] < changes[2]
    np.testing.assert_array_equal(
        Degradation(kind, 1).apply(views[:1], np.array([6]), 9)[0], spoilt[2][1]
    )


def test_the_command_drives_at_rising_strength_and_plots_it(service, short_trace, tmp_path):
    words = [
        "drive",
        service,
        "--traces",
        short_trace,
        "--episodes",
        4,
        "--length",
        20,
        "--degrade",
        "Fog",
        "--json",
    ]
    points = json.loads(command("steerline", *words, cwd=tmp_path).stdout)["degradations"]["fog"][
        "points"
    ]
    assert [point["strength"] for point in points][:3] == [0, 0.2, 0.4]
    assert (tmp_path / "degrade.png").stat().st_size > 10_000
    assert "Choose from: darkness" in command("steerline", *words[:-2], "rain").stderr
