"""What the picture said of each property of the car, and whether import went by it."""

import math
from typing import Literal

import msgspec

from ..picture_motion.estimates import Estimate

# "overruled": the user gave another value. "unclear": the picture cannot tell.
Outcome = Literal["applied", "confirmed", "overruled", "unclear"]
_NEGLIGIBLE = 0.8  # of the tolerance: no smaller change is made, so that a clean log stays as it is
_CAUTION = 2  # a margin is seldom less than twice the true error


class Finding(msgspec.Struct, frozen=True):
    outcome: Outcome
    value: float | None = None  # None if the picture shows nothing of it
    margin: float | None = None
    unit: str = ""
    option: str = ""  # that sets it, or overruled it


def weigh(
    estimate: Estimate,
    stated: float | None,
    tolerance: float,
    *,
    given: bool = False,
    plainly_wrong: float = 6.0,
    negligible: float = 0.0,
) -> Outcome:
    """`stated` is None if nobody knows it.

    A rough estimate still replaces a value that lies `plainly_wrong` of its margins away.
    """
    precise = estimate.margin <= _CAUTION * tolerance
    if stated is None:
        return "applied" if precise else "unclear"
    least = _NEGLIGIBLE * tolerance if precise else plainly_wrong * estimate.margin
    if estimate.differs_from(stated, max(least, negligible)):
        return "overruled" if given else "applied"
    return "confirmed" if precise else "unclear"


def finding(outcome: Outcome, estimate: Estimate, unit: str = "", option: str = "") -> Finding:
    if not math.isfinite(estimate.value + estimate.margin):
        return Finding(outcome, unit=unit, option=option)
    return Finding(outcome, float(estimate.value), float(estimate.margin), unit, option)
