"""One vehicle's stream at 30 Hz, and what it got."""

from collections import Counter

import msgspec
import numpy as np

from ....runtime.driver import Driver
from ....runtime.pacing import FRAME_RATE
from ....runtime.progress import Progress, silent
from ..latency import steer_paced


class Watched(msgspec.Struct, frozen=True, kw_only=True):
    frames: int
    p50_ms: float
    max_ms: float
    missed_deadlines: int  # frames with no fresh command within a frame's time
    statuses: dict[str, int]


def watch(driver: Driver, duration: float, progress: Progress = silent) -> Watched:
    frames, seconds, statuses, missed = max(1, round(duration * FRAME_RATE)), [], Counter[str](), 0
    for command, latency in steer_paced(driver, frames):
        seconds.append(latency)
        statuses[command.status.value] += 1
        missed += latency > 1 / FRAME_RATE or not command.fresh
        progress("At 30 Hz", len(seconds), frames)
    return Watched(
        frames=frames,
        p50_ms=1000 * float(np.median(seconds)),
        max_ms=1000 * max(seconds),
        missed_deadlines=missed,
        statuses=dict(statuses),
    )
