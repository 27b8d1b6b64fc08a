"""How the camera turned between two frames, from how points moved.

Driving forwards moves every point straight away from one spot, by an amount that depends on its unknown
depth. Whatever a point moves across that line is the camera's own turning.
"""

from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Floats

# Other cars and bad matches must not count. Each round believes a smaller error, in units of the noise.
_TOLERANCES = (8, 3, 1.5, 1, 1)
_DEPTH_SPREAD = 4.0  # wide, since one side of a road is often nearer all along


class Rotations(NamedTuple):
    """One entry for each pair of frames."""

    turns: Floats  # rad to the left
    support: Floats  # about how many points agree
    misfit: Floats


def fit_rotations(
    before: Floats,
    after: Floats,
    noise: float | Floats,
    spot: tuple[float, float] = (0.0, 0.0),
    *,
    far: bool = False,
) -> Rotations:
    """Points are [pair, point, (left, up)] per metre ahead, or NaN. So is the `spot` driven towards.

    Points on the horizon move only along their lines. Where all are `far`, that counts too, as far
    as they agree on a depth.
    """
    seen = np.isfinite(after[..., 0] + before[..., 0]).astype(np.float32)
    left, up = np.moveaxis(np.nan_to_num((before + after) / 2), -1, 0)
    leftward, upward = np.moveaxis(
        np.nan_to_num(after - before) / np.reshape(noise, (-1, 1, 1)).astype(np.float32), -1, 0
    )
    out_left, out_up = left - spot[0], up - spot[1]
    radius = np.maximum(np.hypot(out_left, out_up), 1e-6)
    # What a unit of yaw, pitch, roll and, at one depth, of driving does; and last, what was seen.
    to_left = np.stack([-1 - left**2, left * up, -up, out_left, leftward], axis=-1)
    to_top = np.stack([-left * up, 1 + up**2, left, out_up, upward], axis=-1)
    cos, sin = (out_left / radius)[..., None], (out_up / radius)[..., None]
    across, along = cos * to_top - sin * to_left, cos * to_left + sin * to_top

    weights = along_weights = seen
    for tolerance in _TOLERANCES:
        sums = (across * weights[..., None]).swapaxes(1, 2) @ across
        if far:
            sums += (along * along_weights[..., None]).swapaxes(1, 2) @ along
        motion = np.linalg.solve(sums[:, :4, :4] + 1e-6 * np.eye(4), sums[:, :4, 4:])
        motion = motion.astype(np.float32)
        squared = (across[..., 4] - (across[..., :4] @ motion)[..., 0]) ** 2
        weights = seen / (1 + squared / tolerance**2)
        if far:
            unexplained = along[..., 4] - (along[..., :4] @ motion)[..., 0]
            doubt = (_DEPTH_SPREAD * motion[:, 3] * radius) ** 2 + unexplained**2
            along_weights = weights / (1 + doubt / tolerance**2)
    return Rotations(
        noise * motion[:, 0, 0],
        weights.sum(axis=1),
        np.sum(seen * np.log1p(squared), axis=1),
    )
