"""Holding out whole stretches of road. Neighbouring frames are too alike to validate on."""

import numpy as np

from ..runtime.errors import TraceError
from ..runtime.manifest import Stretch
from ..sim_bridge.road import Road

# For a road car.
BLOCK_LENGTH = 200.0  # m; room for episodes of 100 m with different starts
GUARD = 30.0  # m left unused on each side of a validation block
VALIDATION_SHARE = 0.12


def split_road(road: Road) -> tuple[list[Stretch], list[Stretch]]:
    """Training and validation stretches. The split depends on the road alone, not on a seed."""
    block, guard = BLOCK_LENGTH * road.vehicle.scale, GUARD * road.vehicle.scale
    blocks = np.concatenate(
        [
            start + block * np.arange((end - start) // block)
            for start, end in zip(road.starts, road.ends, strict=True)
        ]
    )
    if not len(blocks) or road.length < 2 * (block + guard):
        raise TraceError(
            f"There is too little road to train on: {road.length:.0f} m, of which the longest "
            f"unbroken drive is {np.max(road.ends - road.starts):.0f} m. Give at least "
            f"{2 * (block + guard):.0f} m in all, with {block:.0f} m unbroken for validation."
        )
    bounds = np.searchsorted(road.distances, np.stack([blocks, blocks + block], axis=1))
    # Picked evenly from straightest to most winding, so that validation is as hard as the rest.
    by_bend = np.argsort([np.mean(road.curvatures[a:b] ** 2) for a, b in bounds], kind="stable")
    count = max(1, round(VALIDATION_SHARE * len(blocks)))
    chosen = np.sort(by_bend[((np.arange(count) + 0.5) / count * len(blocks)).astype(int)])

    training = np.ones(len(road.distances), bool)
    for start in blocks[chosen]:
        first, end = np.searchsorted(road.distances, [start - guard, start + block + guard])
        training[first:end] = False
    validation = [road.stretch(first, end - 1) for first, end in bounds[chosen]]
    return road.stretches_of(training), validation
