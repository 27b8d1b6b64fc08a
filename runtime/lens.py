"""Lens distortion in OpenCV's model, on coordinates divided by the focal length."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import Floats

MAX_TERMS = 8  # k1, k2, p1, p2, k3, k4, k5, k6
_RADII = np.linspace(0, 12, 12_001)  # up to 85° off the axis


class Lens:
    def __init__(self, terms: Sequence[float]) -> None:
        k1, k2, self._p1, self._p2, k3, *below = [*terms, *[0.0] * MAX_TERMS][:MAX_TERMS]
        self._above, self._below = (k1, k2, k3), below
        bent = _RADII * self._gain(_RADII**2)
        # Beyond the calibrated field the polynomial folds back, and would show the picture twice.
        folds = np.flatnonzero(np.diff(bent) <= 0).min(initial=len(bent) - 1)
        self._radii, self._bent = _RADII[: folds + 1], bent[: folds + 1]

    def _gain(self, squared: Any) -> Any:
        above, below = (
            1 + squared * (a + squared * (b + squared * c))
            for a, b, c in (self._above, self._below)
        )
        return above / below

    def _decentring(self, x: Any, y: Any) -> tuple[Any, Any]:
        squared, cross = x * x + y * y, 2 * x * y
        return (
            self._p1 * cross + self._p2 * (squared + 2 * x * x),
            self._p2 * cross + self._p1 * (squared + 2 * y * y),
        )

    def distort(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Where the lens puts a pinhole's points. Takes NumPy's arrays or PyTorch's."""
        overshoot = ((x * x + y * y) ** 0.5 / float(self._radii[-1])).clip(min=1)
        x, y = x / overshoot, y / overshoot
        gain, (across, down) = self._gain(x * x + y * y), self._decentring(x, y)
        return gain * x + across, gain * y + down

    def undistort(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        ideal = x, y
        for _ in range(10):
            across, down = self._decentring(*ideal)
            radius = np.maximum(np.hypot(x - across, y - down), 1e-12)
            shrink = np.interp(radius, self._bent, self._radii) / radius
            ideal = (x - across) * shrink, (y - down) * shrink
        return ideal
