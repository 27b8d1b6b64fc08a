"""export-model"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .console import errors, print_json, print_table, progress_bars, results
from .options import Json

if TYPE_CHECKING:
    from ..runtime.bundle import Bundle
    from ..runtime.manifest import Variant

BUNDLES_FOLDER = Path("bundles")


def export(
    arch: Annotated[str | None, Option(help="Export the newest run of it under runs/.")] = None,
    run: Annotated[Path | None, Option("--run", metavar="RUN", help="Export this run.")] = None,
    out: Annotated[
        Path | None, Option(metavar="BUNDLE", help="By default bundles/NAME, after the run.")
    ] = None,
    traces: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Where the run's traces are, if they have moved."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Turn a run into a bundle: ONNX, lower precisions, and the evidence that they drive alike."""
    from ..export import export_run, export_untrained
    from ..runtime.errors import RunError, SettingError
    from ..train import Run
    from ..train.models import find_architecture

    name = find_architecture(arch).name if arch else None
    source = Run.open(run) if run else Run.newest(name) if name else None
    with progress_bars() as progress:
        if source is not None:
            if name not in (None, source.settings.architecture):
                raise RunError(
                    f"{run} is a run of {source.settings.architecture}, not {name}. Leave out --arch."
                )
            steps = f"{source.history()[-1].step:,} of {source.settings.recipe.steps:,} steps"
            if not (run or source.finished):
                raise RunError(
                    f"The newest run, {source.folder}, has done only {steps}. Repeat its `steerline "
                    "train` command to finish it, or name a run with --run."
                )
            errors.print(
                f"Exporting {source.folder}, {'' if source.finished else 'UNFINISHED, '}after {steps}"
            )
            folder = out or BUNDLES_FOLDER / source.folder.resolve().name
            bundle = export_run(source, folder, traces=traces or (), progress=progress)
        elif name is not None:
            errors.print(
                f"There is no run of {name} under runs/, so this bundle is UNTRAINED: good for timing only.\n"
                f"To train: steerline train --arch {name} --traces DIR"
            )
            bundle = export_untrained(name, out or BUNDLES_FOLDER / name, progress=progress)
        else:
            raise SettingError("Say what to export, with --run RUN or --arch NAME.")
    if as_json:
        manifest = bundle.manifest
        print_json(
            {
                "bundle": str(bundle.folder),
                "trained": manifest.trained,
                "variants": manifest.variants,
            }
        )
    else:
        _describe(bundle)


def _describe(bundle: "Bundle") -> None:
    manifest = bundle.manifest
    if manifest.trained:
        headings = ("variant", "gate", "RMS error", "largest", "crashes (float32's)")
        print_table(headings, [_row(variant) for variant in manifest.variants])
    for variant in manifest.variants:
        paired = variant.evidence and variant.evidence.closed_loop
        if variant.rejected:
            results.print(f"{variant.precision} is left out: {variant.rejected}.")
        elif paired and not paired.informative:
            results.print(
                f"{variant.precision}: float32 crashes in most episodes, so they prove nothing."
            )
    folder = shlex.quote(str(bundle.folder))
    results.print(
        f"Wrote {folder}. Next: steerline {'serve' if manifest.trained else 'bench'} {folder}"
    )


def _row(variant: "Variant") -> list[str]:
    row = [variant.precision, "failed" if variant.rejected else "passed"]
    if variant.evidence is None:
        return [variant.precision, "not run"]
    error, paired = variant.evidence.error, variant.evidence.closed_loop
    row += [f"{amount / max(error.spread, 1e-12):.1%}" for amount in (error.rms, error.largest)]
    return row + (
        [f"{paired.crashes} ({paired.float32_crashes}) of {paired.episodes}"] if paired else []
    )
