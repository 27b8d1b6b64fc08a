"""What the picture said of each property of the car, and whether import went by it."""

import math
from typing import Literal

import msgspec

from ..picture_motion.estimates import Estimate

# "overruled": the user gave another value. "unclear": the picture cannot tell.
Outcome = Literal["applied", "confirmed", "overruled", "unclear"]
_PLAINLY_WRONG = 2  # margins


class Finding(msgspec.Struct, frozen=True):
    outcome: Outcome
    value: float | None = None  # None if the picture shows nothing of it
    margin: float | None = None
    unit: str = ""
    option: str = ""  # that sets it, or overruled it


def weigh(
    estimate: Estimate, stated: float | None, tolerance: float, *, given: bool = False
) -> Outcome:
    """`stated` is None if nobody knows it. A change of under half the `tolerance` is not made.

    A rough estimate still replaces a value that it shows to be plainly wrong.
    """
    precise = estimate.margin <= tolerance
    if stated is None:
        return "applied" if estimate.margin <= _PLAINLY_WRONG * tolerance else "unclear"
    if estimate.differs_from(
        stated, tolerance / 2 if precise else _PLAINLY_WRONG * estimate.margin
    ):
        return "overruled" if given else "applied"
    return "confirmed" if precise else "unclear"


def finding(outcome: Outcome, estimate: Estimate, unit: str = "", option: str = "") -> Finding:
    if not math.isfinite(estimate.value + estimate.margin):
        return Finding(outcome, unit=unit, option=option)
    return Finding(outcome, float(estimate.value), float(estimate.margin), unit, option)
