"""What `steerline traces import` prints."""

import math
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from .console import errors, results

if TYPE_CHECKING:
    from ..traces.importers import Imported
    from ..traces.importers.findings import Finding

_TURNING = {
    "log": "The turning is the log's own.",
    "corrected log": "The turning is the log's, with those corrections.",
    "picture": "The turning is the picture's.",
}
_AS_SAID = {"applied": "applied", "confirmed": "as expected", "unclear": "too rough to use"}


def describe_import(result: "Imported", out: Path) -> None:
    from ..runtime.wording import counted

    results.print(
        f"{result.format}: {result.frames:,} frames, of which {result.usable_frames:,} are usable: "
        f"{result.seconds:,.0f} s in {counted(result.drives, 'unbroken drive')}."
    )
    if result.skipped:
        results.print(
            "  Skipped: " + ", ".join(f"{what} {count:,}" for what, count in result.skipped.items())
        )
    results.print(
        "  Assumed: " + " ".join(f"{name} {value}" for name, value in result.assumed.items())
    )
    if result.measured:
        results.print("  Measured:")
    for name, found in result.measured.items():
        line = f"    {name:<16}{_described(name, found)}"
        if found.outcome == "overruled":
            errors.print(line, style="yellow")
        else:
            results.print(line)
    for note in result.notes:
        results.print(f"  {note}")
    for fault in result.check.faults:
        errors.print(f"  {fault}", style="yellow")
    turning, correlation = _TURNING[result.turning], result.check.correlation
    if result.check.scale is not None:
        turning += f" The log's steering and the picture correlate at {correlation:.2f}."
    results.print(f"  {turning}")
    results.print(f"Next: steerline traces show {shlex.quote(str(out))}")


def _described(name: str, found: "Finding") -> str:
    if found.value is None or found.margin is None:
        if name == "lag":
            return "cannot be told from dead time, so the whole delay counts as that"
        return "the picture cannot tell, so it is left as it was"
    digits = max(0, 1 - math.floor(math.log10(found.margin * 3)))
    unit = found.unit if found.unit in ("", "°") else f" {found.unit}"
    figure = f"{round(found.value, digits) + 0.0:.{digits}f} ± {found.margin:.{digits}f}{unit}"
    if found.outcome == "overruled":
        hint = f". It suggests {-found.value:.0f}" if found.option == "--steering-delay-ms" else ""
        return f"{figure}: the picture disagrees with {found.option}, which is kept{hint}"
    if name == "delay" and found.outcome == "applied" and found.value < 0:
        return f"{figure}: the log's clock is late against the camera's; applied"
    return f"{figure}: {_AS_SAID[found.outcome]}"
