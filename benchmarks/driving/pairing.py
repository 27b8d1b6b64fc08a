"""Two drivers on the same episodes."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from ...runtime.driver import Driver
from ...runtime.errors import TraceError
from .closed_loop import Drive, DriveResult


class Pairing(msgspec.Struct, frozen=True, kw_only=True):
    other: DriveResult
    only_this_crashed: int
    only_other_crashed: int
    both_crashed: int
    # Episodes that share road crash together, so the test counts episode-long pieces of road.
    worse_pieces: int
    better_pieces: int
    p_value: float  # of a split as uneven between equally good drivers; a two-sided sign test


def check_same_held_out(drivers: Sequence[Driver]) -> None:
    if len({driver.deployment.manifest.provenance.validation for driver in drivers}) > 1:
        raise TraceError(
            "The two bundles held out different road, so their episodes cannot be paired. "
            "Give traces that neither was trained on, without --held-out."
        )


def pair_drives(this: Drive, other: Drive) -> Pairing:
    starts = this.outcomes.starts
    same_road = this.simulator.stretch_names == other.simulator.stretch_names
    if not (same_road and np.array_equal(starts, other.outcomes.starts)):
        raise TraceError("Only drives of the same road, seed and episodes can be paired.")
    ours, theirs = this.outcomes.crashed, other.outcomes.crashed
    pieces = (starts.distance // this.result.rules.length).astype(int)
    excess = np.bincount(pieces, ours.astype(int) - theirs)
    worse, better = int(np.sum(excess > 0)), int(np.sum(excess < 0))
    # Not SciPy's test, since driving must work without SciPy.
    tail = sum(math.comb(worse + better, count) for count in range(min(worse, better) + 1))
    return Pairing(
        other=other.result,
        only_this_crashed=int(np.sum(ours & ~theirs)),
        only_other_crashed=int(np.sum(theirs & ~ours)),
        both_crashed=int(np.sum(ours & theirs)),
        worse_pieces=worse,
        better_pieces=better,
        p_value=min(1.0, 2 * tail / 2 ** (worse + better)),
    )
