"""Poses on the ground plane, many at once."""

from typing import Any, NamedTuple

import numpy as np

from .arrays import Floats, Indices


class Pose(NamedTuple):
    x: Floats
    y: Floats  # to the left of x
    heading: Floats  # anticlockwise from x

    def take(self, indices: Indices) -> "Pose":
        return Pose(self.x[indices], self.y[indices], self.heading[indices])

    def then(self, move: "Pose") -> "Pose":
        """Where `move`, given in this pose's own axes, ends."""
        cos, sin = np.cos(self.heading), np.sin(self.heading)
        return Pose(
            self.x + cos * move.x - sin * move.y,
            self.y + sin * move.x + cos * move.y,
            self.heading + move.heading,
        )

    def seen_from(self, origin: "Pose") -> "Pose":
        cos, sin = np.cos(origin.heading), np.sin(origin.heading)
        dx, dy = self.x - origin.x, self.y - origin.y
        return Pose(cos * dx + sin * dy, cos * dy - sin * dx, self.heading - origin.heading)


def arc(curvature: Floats, length: Floats | float) -> Pose:
    """The bicycle model's exact move with the steering held."""
    turn = curvature * length
    chord = length * np.sinc(turn / (2 * np.pi))
    return Pose(chord * np.cos(turn / 2), chord * np.sin(turn / 2), turn)


def curvature_to(ahead: Any, left: Any) -> Any:
    """Of the arc from the origin to a point, for numbers or arrays."""
    return 2 * left / (ahead * ahead + left * left)


def point_on_arc(curvature: Any, length: Any) -> tuple[Any, Any]:
    """Metres ahead and to the left, for arrays or tensors. `curvature_to` gives the curvature back.

    It falls a little short of `length` in a tight turn, and so never comes round to the origin.
    """
    tangent = curvature * (length / 2)
    ahead = length / (1 + tangent * tangent)
    return ahead, ahead * tangent


def chain_arcs(curvatures: Floats, lengths: Floats) -> Pose:
    """The poses before, between and after arcs driven one after another from the origin."""
    moves = arc(curvatures, lengths)
    headings = running_total(moves.heading)
    zeros = np.zeros(len(lengths))
    steps = Pose(zeros, zeros, headings[:-1]).then(moves)
    return Pose(running_total(steps.x), running_total(steps.y), headings)


def running_total(steps: Floats) -> Floats:
    return np.concatenate([[0.0], np.cumsum(steps)])
