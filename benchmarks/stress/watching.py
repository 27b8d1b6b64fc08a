"""One vehicle's stream at 30 Hz, and what it got."""

from collections import Counter
from collections.abc import Callable

import msgspec
import numpy as np

from ...runtime.command import Command
from ...runtime.driver import Driver
from ...runtime.pacing import FRAME_RATE, WALL_TIMER, paced
from ..latency import changing_frames


class Watched(msgspec.Struct, frozen=True, kw_only=True):
    frames: int
    p50_ms: float
    max_ms: float
    missed_deadlines: int  # frames with no fresh command within a frame's time
    statuses: dict[str, int]


def watch(driver: Driver, frames: int, between: Callable[[int], None] = lambda _: None) -> Watched:
    pictures = changing_frames(driver.deployment.manifest.camera)
    commands: list[Command] = []

    def steer(index: int) -> None:
        commands.append(driver.steer(pictures[index % len(pictures)], speed=10.0))

    seconds = np.empty(frames)
    for index, seconds[index] in enumerate(paced(steer, frames, FRAME_RATE, WALL_TIMER)):
        between(index)
    return Watched(
        frames=frames,
        p50_ms=1000 * float(np.median(seconds)),
        max_ms=1000 * float(seconds.max()),
        missed_deadlines=int(
            np.sum((seconds > 1 / FRAME_RATE) | [not each.fresh for each in commands])
        ),
        statuses=dict(Counter(command.status.value for command in commands)),
    )
