"""Many bundles and architectures, one after another."""

import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ...runtime.bundle import read_manifest
from ...runtime.progress import Progress, silent
from .race import Comparison, RaceSettings, compare


class Survey(msgspec.Struct, frozen=True):
    comparisons: list[Comparison]
    # Geometric means of the speed-ups. Untrained bundles skip the gate, so theirs is an upper bound.
    trained: dict[str, float]
    untrained: dict[str, float]

    @classmethod
    def of(cls, comparisons: list[Comparison]) -> "Survey":
        def means(trained: bool) -> dict[str, float]:
            rows = [each.speed_ups for each in comparisons if each.trained == trained]
            names = rows[0] if rows else ()
            return {name: statistics.geometric_mean(row[name] for row in rows) for name in names}

        return cls(comparisons, means(True), means(False))


def survey(
    bundles: Sequence[str | Path],
    architectures: Sequence[str],
    settings: RaceSettings,
    progress: Progress = silent,
) -> Survey:
    """Each of `architectures`, or "all", is exported with random weights unless a bundle has it."""
    given = {read_manifest(Path(bundle)).provenance.architecture for bundle in bundles}
    lacking = [name for name in _named(architectures) if name not in given]
    comparisons = [compare(bundle, settings, progress) for bundle in bundles]
    for name in lacking:
        from ...export import export_untrained  # needs torch

        with tempfile.TemporaryDirectory() as scratch:
            bundle = export_untrained(name, Path(scratch, "bundle"), progress=progress)
            comparisons.append(compare(bundle.folder, settings, progress))
    return Survey.of(comparisons)


def _named(architectures: Sequence[str]) -> list[str]:
    if not architectures:
        return []
    from ...train.models import ARCHITECTURES, find_architectures  # needs torch

    return [each.name for each in find_architectures(architectures, ARCHITECTURES)]
