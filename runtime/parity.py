"""A model's outputs, and how far one way of running a model may stray from another."""

from collections.abc import Sequence

import msgspec
import numpy as np

from .arrays import Floats, Outputs
from .poses import curvature_to

FLOAT32_TOLERANCE = 1e-5  # 1/m
FLOAT32_SHARE = 2e-4  # of another output's size, as that is of a tight bend's curvature
MAX_RMS_SHARE = 0.05
MAX_LARGEST_SHARE = 0.25
_NOT_FINITE = 1e9  # JSON has no infinity
PATH = "path"  # the output that holds the road ahead: [points, 2]


class Output(msgspec.Struct, frozen=True):
    name: str
    shape: tuple[int, ...] = ()  # for one view, in float32
    # For a score: how far off it may be on average. Otherwise each number has the curvature's bounds.
    mean_error: float | None = None

    def objection(self, precision: str, values: Floats, reference: Floats) -> str:
        if self == CURVATURE:
            return OutputError.between(values, reference).objection(precision)
        if self.name == PATH:
            errors = arc_errors(values, reference)
            found = ((point, error.objection(precision)) for point, error in enumerate(errors, 1))
            return next((f"at the path's point {point}, {why}" for point, why in found if why), "")
        if self.mean_error is not None:
            error = np.abs(values - reference).mean()
            if error <= self.mean_error:
                return ""
            return f"its {self.name} is {error:.2g} off on average, above {self.mean_error:g}"
        # Number by number, or a large one's spread would hide a small one's error.
        columns = (each.reshape(len(each), -1).T for each in (values, reference))
        for own, expected in zip(*columns, strict=True):
            tolerance = max(FLOAT32_TOLERANCE, FLOAT32_SHARE * float(np.abs(expected).max()))
            if objection := OutputError.between(own, expected).objection(precision, tolerance, ""):
                return f"in {self.name}, {objection}"
        return ""


CURVATURE, NOVELTY = Output("curvature"), Output("novelty", mean_error=0.05)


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

    def objection(
        self, precision: str, tolerance: float = FLOAT32_TOLERANCE, unit: str = " 1/m"
    ) -> str:
        """Which bound for that precision is broken, or "" if none is."""
        if self.largest <= tolerance:
            return ""
        if precision == "float32":
            return f"its largest error is {self.largest:.2g}{unit}, above {tolerance:.2g}"
        for name, error, bound in (
            ("RMS", self.rms, MAX_RMS_SHARE),
            ("largest", self.largest, MAX_LARGEST_SHARE),
        ):
            if error > bound * self.spread:
                share = error / max(self.spread, 1e-12)
                return f"its {name} error is {share:.1%} of the output's spread, above {bound:.0%}"
        return ""


def arc_errors(path: Floats, reference: Floats) -> list[OutputError]:
    """For each point, of the arc that leads there: that is what steers."""
    with np.errstate(all="ignore"):
        arcs = [curvature_to(*each.astype(np.float64).T) for each in (path, reference)]
    return list(map(OutputError.between, *arcs))


def worst_strain(given: Outputs, expected: Outputs) -> float:
    """Of the outputs that steer."""
    errors = arc_errors(given[PATH], expected[PATH]) if PATH in expected else []
    errors.append(OutputError.between(given[CURVATURE.name], expected[CURVATURE.name]))
    return max(error.strain for error in errors)


def output_objection(
    named: Sequence[Output], precision: str, given: Outputs, expected: Outputs
) -> str:
    """The first bound that any of the `named` outputs breaks, or "" if none does."""
    for output in named:
        if output.name not in given:
            return f"it gives no {output.name}"
        if objection := output.objection(precision, given[output.name], expected[output.name]):
            return objection
    return ""
