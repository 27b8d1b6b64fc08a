"""How far one way of running a model may stray from another."""

import msgspec
import numpy as np

from .arrays import Floats

FLOAT32_TOLERANCE = 1e-5  # 1/m
MAX_RMS_SHARE = 0.05
MAX_LARGEST_SHARE = 0.25
MAX_NOVELTY_ERROR = 0.05
_NOT_FINITE = 1e9  # JSON has no infinity


class OutputError(msgspec.Struct, frozen=True):
    """All in 1/m. `spread` is the standard deviation of the reference's output."""

    rms: float
    largest: float
    spread: float

    @classmethod
    def between(cls, outputs: Floats, reference: Floats) -> "OutputError":
        errors = np.abs(outputs.astype(np.float64) - reference)
        errors[~np.isfinite(errors)] = _NOT_FINITE
        return cls(float(np.sqrt(np.mean(errors**2))), float(errors.max()), float(reference.std()))

    @property
    def strain(self) -> float:
        """How much of the nearer bound for lower precisions is used; above 1 fails."""
        worst = max(self.rms / MAX_RMS_SHARE, self.largest / MAX_LARGEST_SHARE)
        return worst / max(self.spread, 1e-12)

    def objection(self, precision: str) -> str:
        """Which bound for that precision is broken, or "" if none is."""
        if self.largest <= FLOAT32_TOLERANCE:
            return ""
        if precision == "float32":
            return f"its largest error is {self.largest:.2g} 1/m, above {FLOAT32_TOLERANCE:g}"
        for name, error, bound in (
            ("RMS", self.rms, MAX_RMS_SHARE),
            ("largest", self.largest, MAX_LARGEST_SHARE),
        ):
            if error > bound * self.spread:
                share = error / max(self.spread, 1e-12)
                return f"its {name} error is {share:.1%} of the output's spread, above {bound:.0%}"
        return ""


def novelty_objection(novelties: Floats, reference: Floats) -> str:
    """`reference` is NaN for a model with no such score."""
    errors = np.abs(novelties - reference)[np.isfinite(reference)]
    if len(errors) and not errors.mean() <= MAX_NOVELTY_ERROR:
        return f"its novelty is {errors.mean():.2f} off on average, above {MAX_NOVELTY_ERROR:g}"
    return ""


def output_objection(precision: str, outputs: Floats, expected: Floats) -> str:
    """Each holds a row of curvatures and a row of novelties."""
    error = OutputError.between(outputs[0], expected[0])
    return error.objection(precision) or novelty_objection(outputs[1], expected[1])
