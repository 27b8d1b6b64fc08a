import dataclasses

import msgspec
import numpy as np
import pytest

from steerline.benchmarks import check_release, drive
from steerline.sim_bridge import EpisodeRules, Outcomes, Placement


@pytest.fixture
def driven(pilot, other_trace):
    """Makes up episodes of 100 m, from each one's largest offset and its control's."""
    template = drive(pilot, other_trace, episodes=1, rules=EpisodeRules(length=2))

    def outcomes(offsets, apart):
        starts = Placement(*[apart * np.arange(len(offsets))] * 3)
        column = np.array(offsets, float)[:, None]
        return Outcomes(starts, column, column, column, column, column, column[:, 0] > 2)

    def make(offsets, unsteered=None, apart=100.0, **result):
        return dataclasses.replace(
            template,
            result=msgspec.structs.replace(template.result, rules=EpisodeRules(), **result),
            outcomes=outcomes(offsets, apart),
            unsteered=outcomes(unsteered or [3] * len(offsets), apart),
        )

    return make


def test_it_passes_from_as_many_clean_episodes_as_wilsons_interval_needs(driven):
    # With no failure the interval ends at z²/(n + z²), which is 0.01 at n = 380.3.
    assert check_release(driven([0.2] * 381), 0.01).passed
    (failure,) = check_release(driven([0.2] * 380), 0.01).failures
    assert "381 episodes on 38,100 m" in failure
    assert "No amount" in check_release(driven([0.2] * 999), 0).failures[0]


@pytest.mark.parametrize(
    ("episodes", "failure"),
    [
        ({"offsets": [0.2]}, "cover 100 m"),
        ({"offsets": [0.2] * 500, "apart": 1.0}, "cover 599 m"),
        ({"offsets": [0.2] * 500, "unsteered": [0.5] * 500}, "road that bends"),
        ({"offsets": [0.2] * 500, "unsteered": [0.5] * 495 + [3] * 5}, "cover 500 m"),
        ({"offsets": [0.2] * 500, "trained_on_share": 0.001}, "Training saw"),
        ({"offsets": [0.2] * 500, "statuses": {"fault": 9}}, "never steered"),
        ({"offsets": [0.2] * 490 + [1.1] * 10}, "left its lane in 10 of the 500"),
        ({"offsets": [1.1] * 9 + [0.2] * 491, "unsteered": [0.5] * 9 + [3] * 491}, "in 9 of"),
    ],
)
def test_it_fails_on_departures_and_where_the_episodes_prove_too_little(driven, episodes, failure):
    check = check_release(driven(**episodes), 0.01)
    assert not check.passed
    assert [failure in each for each in check.failures] == [True]
