"""What the rows amount to. A model that crashes where it was trained supports no finding."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from scipy import stats

from ...train import Recipe
from .protocol import CONVOLUTIONAL, PATCH_BASED
from .results import Results, Row, Search

SIGNIFICANCE = 0.05
CLOSE_LOSSES = 2.0  # the worst validation loss over the best
FEWEST_MODELS = 4  # of each kind; with three against three, no outcome is significant
# A test that finds no difference may only have too few models. These are the effects that count as none.
SLIGHT_DIFFERENCE = 0.1  # between two mean crash rates
WEAK_CORRELATION = 0.5


@dataclass(frozen=True)
class Standing:
    """A row beside the others."""

    row: Row
    familiar_crashes: int
    unseen_crashes: int
    unseen_episodes: int
    best_trade_off: bool = False
    machine: int = 0  # which one timed it, from 1, where there were several

    @property
    def sound(self) -> bool:
        return bool(self.row.conditions) and not self.familiar_crashes

    @property
    def unseen_rate(self) -> float:
        return self.unseen_crashes / max(self.unseen_episodes, 1)

    @property
    def worst_condition(self) -> tuple[str, int]:
        crashes = {name: score.crashes for name, score in self.row.conditions.items()}
        return max(crashes.items(), key=lambda pair: pair[1])

    @property
    def note(self) -> str:
        if not self.row.conditions:
            return "diverged"
        if not self.sound:
            return "under-trained"
        where = f" on machine {self.machine}" if self.machine else ""
        return f"best trade-off{where}" if self.best_trade_off else ""


class Finding(msgspec.Struct, frozen=True):
    claim: str  # the paper's
    held: bool | None  # None: these rows cannot say
    evidence: str

    @property
    def verdict(self) -> str:
        return {True: "held", False: "did not hold", None: "cannot say"}[self.held]


def standings(results: Results) -> list[Standing]:
    machines = [*dict.fromkeys(row.latency.hardware for row in results.rows if row.latency)]

    def standing(row: Row, best: bool = False) -> Standing:
        trained_in = results.settings.trained_in
        unseen = [score for name, score in row.conditions.items() if name not in trained_in]
        crashes = sum(score.crashes for score in unseen)
        familiar = sum(score.crashes for score in row.conditions.values()) - crashes
        episodes = sum(score.episodes for score in unseen)
        machine = machines.index(row.latency.hardware) + 1 if row.latency and machines[1:] else 0
        return Standing(row, familiar, crashes, episodes, best, machine)

    # Only latencies from one machine can be compared.
    points = {
        each.row.architecture: (timed.hardware, timed.p50_ms, each.unseen_crashes)
        for each in map(standing, results.rows)
        if each.sound and (timed := each.row.latency)
    }
    unbeaten = {
        name
        for name, (machine, p50, crashes) in points.items()
        if not any(
            other[0] == machine
            and other[1] <= p50
            and other[2] <= crashes
            and other[1:] != (p50, crashes)
            for other in points.values()
        )
    }
    return [standing(row, row.architecture in unbeaten) for row in results.rows]


def findings(results: Results) -> list[Finding]:
    models = standings(results)
    sound = [each for each in models if each.sound]
    abroad = [each for each in sound if each.unseen_episodes]
    searches = [
        search
        for search in results.searches
        if search.architecture in {each.row.architecture for each in sound}
    ]
    return [
        Finding("Every model drives without a crash where it was trained", *_all_drive(models)),
        Finding("Every model crashes in new conditions", *_all_fail(abroad)),
        Finding("Convolutional and patch-based models crash about as often", *_kinds_agree(abroad)),
        Finding("The validation losses lie close together", *_losses_agree(sound)),
        Finding("Validation loss does not foretell crashes", *_loss_is_no_guide(abroad)),
        Finding("Convolutional models tolerate more settings", *_tolerance(searches)),
    ]


_Verdict = tuple[bool | None, str]


def _all_drive(models: Sequence[Standing]) -> _Verdict:
    sound = sum(each.sound for each in models)
    evidence = f"{sound} of {len(models)} do, and only those count as sound below."
    if sound == len(models) > 0:
        return True, evidence
    if any(not each.sound and each.row.recipe.steps >= Recipe().steps for each in models):
        return False, evidence
    return None, f"{evidence} Training was shorter than in the paper."


def _all_fail(models: Sequence[Standing]) -> _Verdict:
    if len(models) < FEWEST_MODELS:
        return None, f"It takes {FEWEST_MODELS} sound models that have driven in a new condition."
    best, worst = (pick(models, key=lambda each: each.unseen_crashes) for pick in (min, max))
    return best.unseen_crashes > 0, (
        f"Over {len(models)} sound models, from {best.unseen_crashes} "
        f"({best.row.architecture}) to {worst.unseen_crashes} "
        f"({worst.row.architecture}) of {best.unseen_episodes} episodes."
    )


def _kinds_agree(models: Sequence[Standing]) -> _Verdict:
    ours, theirs = (
        [each.unseen_rate for each in models if each.row.kind == kind]
        for kind in (CONVOLUTIONAL, PATCH_BASED)
    )
    if min(len(ours), len(theirs)) < FEWEST_MODELS:
        return None, (
            f"It takes {FEWEST_MODELS} sound models of each kind; there are {len(ours)} and {len(theirs)}."
        )
    p = stats.mannwhitneyu(ours, theirs, method=stats.PermutationMethod(rng=0)).pvalue
    low, high = stats.bootstrap(
        (ours, theirs), lambda a, b: np.mean(a) - np.mean(b), method="percentile", rng=0
    ).confidence_interval
    return _no_effect(p < SIGNIFICANCE, max(-low, high) <= SLIGHT_DIFFERENCE), (
        f"In new conditions {len(ours)} convolutional models crash in {np.mean(ours):.0%} of episodes, "
        f"and {len(theirs)} patch-based ones in {np.mean(theirs):.0%}. That is "
        f"{'' if p < SIGNIFICANCE else 'not '}significant (Mann-Whitney, p = {p:.2g}), and the difference "
        f"may be from {100 * low:+.0f} to {100 * high:+.0f} points."
    )


def _no_effect(significant: bool, slight: bool) -> bool | None:
    return False if significant else True if slight else None


def _losses(models: Sequence[Standing]) -> list[float]:
    return [each.row.validation_loss or 0.0 for each in models]


def _near_the_best(losses: Sequence[float]) -> int:
    return sum(loss <= CLOSE_LOSSES * min(losses) for loss in losses)


def _losses_agree(models: Sequence[Standing]) -> _Verdict:
    if len(models) < FEWEST_MODELS:
        return None, f"It takes {FEWEST_MODELS} sound models."
    losses = _losses(models)
    ratio, worst = max(losses) / min(losses), models[int(np.argmax(losses))].row.architecture
    close = _near_the_best(losses)
    return ratio <= CLOSE_LOSSES, (
        f"Of {len(models)} sound models, {close} come within {CLOSE_LOSSES:g} times the best, which "
        f"counts as close. The worst ({worst}) is {ratio:.1f} times the best."
    )


def _loss_is_no_guide(models: Sequence[Standing]) -> _Verdict:
    if len(models) < 2 * FEWEST_MODELS:
        return None, f"It takes {2 * FEWEST_MODELS} sound models."
    columns = _losses(models), [each.unseen_rate for each in models]
    correlation, p = 0.0, 1.0
    if all(map(np.ptp, columns)):  # Spearman's, whose own p is rough for so few
        ranks = map(stats.rankdata, columns)
        correlation, p = stats.pearsonr(*ranks, method=stats.PermutationMethod(rng=0))
    # Fisher's interval, widened for ranks.
    reach = stats.norm.ppf(0.975) * 1.03 / np.sqrt(len(models) - 3)
    high = np.tanh(np.arctanh(np.clip(correlation, -0.999, 0.999)) + reach)
    return _no_effect(p < SIGNIFICANCE and correlation > 0, high < WEAK_CORRELATION), (
        f"Over {len(models)} sound models its rank correlation with crashes in new conditions is "
        f"{correlation:.2f} (p = {p:.2g}), and may be up to {high:.2f}."
    )


def tolerated(search: Search) -> int:
    """How many settings come close to the best one's loss."""
    losses = [each.validation_loss for each in search.trials if each.validation_loss is not None]
    return _near_the_best(losses)


def _tolerance(searches: Sequence[Search]) -> _Verdict:
    ours, theirs = (
        [tolerated(each) for each in searches if each.kind == kind]
        for kind in (CONVOLUTIONAL, PATCH_BASED)
    )
    if not (ours and theirs):
        return None, f"It takes searches for {FEWEST_MODELS} sound models of each kind."
    evidence = (
        f"Of {len(searches[0].trials)} settings, {np.mean(ours):.1f} come within a factor of "
        f"{CLOSE_LOSSES:g} of the best for the mean convolutional model, and {np.mean(theirs):.1f} "
        "for the mean patch-based one"
    )
    if min(len(ours), len(theirs)) < FEWEST_MODELS:
        return (
            None,
            f"{evidence}; but {len(ours)} sound models against {len(theirs)} are too few to test.",
        )
    wins, p = stats.mannwhitneyu(ours, theirs, method=stats.PermutationMethod(rng=0))
    held = bool(2 * wins > len(ours) * len(theirs)) if p < SIGNIFICANCE else None
    return held, f"{evidence} (p = {p:.2g})."
