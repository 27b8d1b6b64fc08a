"""The road ahead of a car, unrolled: how far to the left it lies at each distance along it.

An arc of curvature k unrolls to k·s²/2, however far it turns. So a steady bend is exact, and the
car's own motion is a subtraction. Plain floats, since NumPy costs more than it saves on six numbers.
"""

import bisect
import math
from collections.abc import Sequence

from .limits import MAX_SPEED, Limits, cornering_speed

MIN_POINTS = 3
BRAKING = 2.0  # m/s² that a safe speed counts on, for a road car


def unrolled(lengths: Sequence[float], arcs: Sequence[float]) -> list[float]:
    """The offsets, from the curvature of the arc that meets the road at each of those distances."""
    return [k * s * s / 2 for k, s in zip(arcs, lengths, strict=True)]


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

    @property
    def bend(self) -> float:
        """Its curvature as a whole, from three points far apart."""
        lengths, offsets, step = self.lengths, self.offsets, (len(self.lengths) - 1) // 2
        apart = slice(0, 2 * step + 1, step)
        return 2 * RoadAhead(lengths[apart], offsets[apart])._halves[0]

    def offset_at(self, length: float) -> float:
        """Before the first point and past the last, the road goes on bending as it does there."""
        lengths = self.lengths
        at = bisect.bisect(lengths, length, 2, len(lengths) - 1) - 2
        slope = self._slopes[at] + self._halves[at] * (length - lengths[at + 1])
        return self.offsets[at] + slope * (length - lengths[at])

    def carried(self, travelled: float, sideways: float, turned: float) -> list[float]:
        """The `offsets` that the car sees after that move."""
        return [self.offset_at(s + travelled) - sideways - turned * s for s in self.lengths]

    def safe_speed(
        self, limits: Limits, braking: float, reaction: float, unseen: float = 0.0
    ) -> float:
        """The highest from which `braking`, begun `reaction` metres on, is enough for each bend.

        One of curvature `unseen` is taken to begin at the last point but one, where it would hardly show.
        """
        lengths, halves = self.lengths, self._halves
        squared = cornering_speed(unseen, limits) ** 2 + 2 * braking * max(
            lengths[-2] - reaction, 0.0
        )
        for at, half in enumerate(halves):
            # The third divided difference is a sixth of the third derivative.
            tightening = (
                6 * (half - halves[at - 1]) / (lengths[at + 2] - lengths[at - 1]) if at else 0.0
            )
            speed, room = cornering_speed(2 * half, limits, tightening), lengths[at] - reaction
            squared = min(squared, speed * speed + 2 * braking * max(room, 0.0))
        return min(math.sqrt(squared), MAX_SPEED)
