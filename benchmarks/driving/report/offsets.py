"""The offset along the road, laid out for an SVG chart."""

from dataclasses import dataclass

import numpy as np

from ....runtime.arrays import Indices
from ....runtime.poses import running_total
from ....sim_bridge.episodes import stretch_of
from ....sim_bridge.scores import departed
from ..closed_loop import Drive

WIDTH, HEIGHT = 1000, 150
MAX_LINES = 200
_POINTS = 50


@dataclass(frozen=True)
class Line:
    points: str
    end: tuple[float, float]
    kind: str  # kept, departed or crashed


@dataclass(frozen=True)
class OffsetChart:
    lines: list[Line]
    joins: list[float]  # where one stretch of road ends and the next begins
    ticks: list[tuple[float, str]]
    levels: list[tuple[float, str, str]]  # height, label and kind


def offset_chart(drive: Drive, episodes: Indices) -> OffsetChart:
    road, outcomes, rules = drive.simulator.course, drive.outcomes, drive.result.rules
    stretches, place = np.unique(stretch_of(road, outcomes.starts)[episodes], return_inverse=True)
    left_lane = departed(outcomes, rules)
    begins = running_total((road.ends - road.starts)[stretches])
    across, up = WIDTH / begins[-1], HEIGHT / (2.3 * rules.crash_offset)

    lines = []
    for episode, index in zip(episodes[:MAX_LINES], place, strict=False):
        offsets = outcomes.lateral_offsets[episode]
        steps = np.unique(np.linspace(0, np.isfinite(offsets).sum() - 1, _POINTS).astype(int))
        distances = outcomes.placement(episode, steps).distance - road.starts[stretches[index]]
        xs, ys = (begins[index] + distances) * across, HEIGHT / 2 - offsets[steps] * up
        kind = (
            "crashed" if outcomes.crashed[episode] else "departed" if left_lane[episode] else "kept"
        )
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
        lines.append(Line(points, (round(float(xs[-1]), 1), round(float(ys[-1]), 1)), kind))
    lines.sort(key=lambda line: ("kept", "departed", "crashed").index(line.kind))

    spacing = min(
        step * 10**power
        for power in range(9)
        for step in (1, 2, 5)
        if step * 10**power * 10 > begins[-1]
    )
    limits = ((rules.crash_offset, "crashed"), (rules.departure_offset, "departed"))
    return OffsetChart(
        lines,
        joins=(begins[1:-1] * across).round(1).tolist(),
        ticks=[
            (metres * across, f"{metres:,} m")
            for metres in range(0, int(begins[-1] * 0.97) + 1, spacing)
        ],
        levels=[
            (HEIGHT / 2 - sign * limit * up, f"{limit:g} m {side}", kind)
            for limit, kind in limits
            for sign, side in ((1, "left"), (-1, "right"))
        ],
    )
