"""The road ahead of a car, unrolled: how far to the left it lies at each distance along it.

An arc of curvature k unrolls to k·s²/2, however far it turns. So a steady bend is exact, and the
car's own motion is a subtraction. Plain floats, since NumPy costs more than it saves on six numbers.
"""

import bisect
import math
from collections.abc import Sequence

from .limits import MAX_SPEED

MIN_POINTS = 3
BRAKING = 2.0  # m/s² that a safe speed counts on, for a road car


class RoadAhead:
    __slots__ = ("_halves", "_slopes", "lengths", "offsets")

    def __init__(self, lengths: Sequence[float], offsets: list[float]) -> None:
        """`lengths` rise, and are at least `MIN_POINTS`."""
        self.lengths, self.offsets = lengths, offsets
        # Newton's divided differences: a parabola through each three points in a row.
        slopes = [
            (offsets[at + 1] - offsets[at]) / (lengths[at + 1] - lengths[at])
            for at in range(len(lengths) - 1)
        ]
        self._slopes = slopes
        self._halves = [
            (slopes[at + 1] - slopes[at]) / (lengths[at + 2] - lengths[at])
            for at in range(len(lengths) - 2)
        ]

    @classmethod
    def of_arcs(cls, lengths: Sequence[float], curvatures: Sequence[float]) -> "RoadAhead":
        """From the arc that meets the road at each of those distances."""
        return cls(lengths, [k * s * s / 2 for k, s in zip(curvatures, lengths, strict=True)])

    @property
    def bend(self) -> float:
        """The curvature of its nearest part."""
        return 2 * self._halves[0]

    def offset_at(self, length: float) -> float:
        """Before the first point and past the last, the road goes on bending as it does there."""
        lengths = self.lengths
        at = bisect.bisect(lengths, length, 2, len(lengths) - 1) - 2
        slope = self._slopes[at] + self._halves[at] * (length - lengths[at + 1])
        return self.offsets[at] + slope * (length - lengths[at])

    def blended(
        self, newer: "RoadAhead", share: float, travelled: float, sideways: float, turned: float
    ) -> "RoadAhead":
        """This road as the car sees it after that move, and then that `share` of the way to `newer`."""
        offsets = [
            new + (1 - share) * (self.offset_at(s + travelled) - sideways - turned * s - new)
            for s, new in zip(newer.lengths, newer.offsets, strict=True)
        ]
        return RoadAhead(newer.lengths, offsets)

    def safe_speed(self, acceleration: float, braking: float, reaction: float) -> float:
        """The highest from which `braking`, begun `reaction` metres on, meets each bend within
        that lateral `acceleration`."""
        squared = MAX_SPEED**2
        for length, half in zip(self.lengths, self._halves, strict=False):
            if half:
                room = length - reaction if length > reaction else 0.0
                squared = min(squared, acceleration / abs(2 * half) + 2 * braking * room)
        return math.sqrt(squared)
