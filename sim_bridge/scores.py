"""What a set of episodes amounts to."""

import math
from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np

from ..runtime.arrays import Floats, Mask
from .episodes import EpisodeRules, Outcomes

WARNING_TIME = 1.0  # s
# A crash follows clipping if a limit applied to this share of the commands in the time before it.
CLIPPED_SHARE, CLIPPING_TIME = 0.5, 2.0  # s
_Z_95 = 1.959964


class Score(msgspec.Struct, frozen=True, kw_only=True):
    episodes: int
    crashes: int
    departures: int  # crashes included
    crash_rate_interval: tuple[float, float]  # 95%
    mean_offset: float  # m, ignoring its sign
    rms_offset: float
    largest_offset: float
    rms_jerk: float  # m/s³
    distinct_metres: float
    steps: int
    mean_speed: float | None = None  # m/s

    @property
    def crashes_mostly(self) -> bool:
        return 2 * self.crashes > self.episodes


class Unfamiliar(msgspec.Struct, frozen=True):
    """How well that status foretold the crashes."""

    frame_share: float
    crashes_foretold: int  # it was on between one and two seconds before
    in_good_episodes: int  # those with no crash in which it came at all


def score_unfamiliar(
    outcomes: Outcomes, rules: EpisodeRules, steps: Sequence[Sequence[int]]
) -> Unfamiliar:
    """`steps` holds, for each episode, those whose command had that status."""
    lengths = outcomes.steps_driven
    # A warning that had cleared long before the crash foretold nothing.
    leads = [
        (length - np.array(own)) / rules.frame_rate
        for length, own in zip(lengths, steps, strict=True)
    ]
    foretold = [np.any((lead >= WARNING_TIME) & (lead <= 2 * WARNING_TIME)) for lead in leads]
    return Unfamiliar(
        frame_share=sum(map(len, steps)) / int(lengths.sum()),
        crashes_foretold=int(np.sum(outcomes.crashed & foretold)),
        in_good_episodes=int(np.sum(~outcomes.crashed & list(map(bool, steps)))),
    )


def crashes_after_clipping(
    outcomes: Outcomes, rules: EpisodeRules, clipped: Sequence[Sequence[tuple[int, str]]]
) -> dict[str, int]:
    """By the limit that applied most. `clipped` holds, for each episode, the steps at which one did."""
    found: Counter[str] = Counter()
    for episode in np.flatnonzero(outcomes.crashed).tolist():
        steps = int(outcomes.steps_driven[episode])
        since = max(0, steps - CLIPPING_TIME * rules.frame_rate)
        limits = Counter(name for step, name in clipped[episode] if step >= since)
        if limits.total() >= CLIPPED_SHARE * (steps - since):
            found[limits.most_common(1)[0][0]] += 1
    return dict(found.most_common())


def departed(outcomes: Outcomes, rules: EpisodeRules) -> Mask:
    furthest = np.nanmax(np.abs(outcomes.lateral_offsets), axis=1)
    return np.asarray(outcomes.crashed | (furthest > rules.departure_offset))


def trials_among(starts: Floats, rules: EpisodeRules) -> float:
    """Episodes that share road crash together, so only those that fit end to end count."""
    return covered_length(starts, starts + rules.length) / rules.length


def score(outcomes: Outcomes, rules: EpisodeRules) -> Score:
    offsets = np.abs(outcomes.lateral_offsets)
    episodes, crashes = len(offsets), int(outcomes.crashed.sum())
    jerks = np.diff(outcomes.curvatures * outcomes.speeds**2, axis=1) * rules.frame_rate
    starts = outcomes.starts.distance
    return Score(
        episodes=episodes,
        crashes=crashes,
        departures=int(departed(outcomes, rules).sum()),
        crash_rate_interval=wilson_interval(crashes / episodes, trials_among(starts, rules)),
        mean_offset=float(np.nanmean(offsets)),
        rms_offset=_rms(offsets),
        largest_offset=float(np.nanmax(offsets)),
        rms_jerk=_rms(jerks),
        distinct_metres=covered_length(starts, starts + np.nanmax(outcomes.distances, axis=1)),
        steps=int(np.isfinite(offsets).sum()),
        mean_speed=float(np.nanmean(outcomes.speeds, dtype=np.float64)),
    )


def _rms(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return math.sqrt(np.mean(known**2)) if len(known) else 0.0


def covered_length(starts: Floats, ends: Floats) -> float:
    """The length of the union of some intervals."""
    order = np.argsort(starts)
    reached = np.maximum.accumulate(ends[order])
    fresh_from = np.maximum(starts[order], np.concatenate([[-np.inf], reached[:-1]]))
    return float(np.sum(np.maximum(reached - fresh_from, 0)))


def wilson_interval(rate: float, trials: float) -> tuple[float, float]:
    """Not SciPy's: that takes only whole trials, and driving must work without SciPy."""
    prior = _Z_95**2 / trials
    centre = (rate + prior / 2) / (1 + prior)
    half = math.sqrt(prior * rate * (1 - rate) + prior**2 / 4) / (1 + prior)
    return max(0.0, round(centre - half, 6)), min(1.0, round(centre + half, 6))


def trials_to_show(rate: float) -> float:
    """How many trials with no failure bring that interval down to `rate`."""
    return _Z_95**2 * (1 - rate) / rate
