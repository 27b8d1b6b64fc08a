"""export-model"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from .console import errors, print_json, print_table, progress_bars, results
from .options import Json

if TYPE_CHECKING:
    from ..runtime.bundle import Bundle
    from ..runtime.manifest import Variant

BUNDLES_FOLDER = Path("bundles")


def _foreign(text: str, **options: Any) -> Any:
    return Option(help=text, rich_help_panel="A network trained elsewhere", **options)


def export(
    arch: Annotated[str | None, Option(help="Export the newest run of it under runs/.")] = None,
    run: Annotated[Path | None, Option("--run", metavar="RUN", help="Export this run.")] = None,
    out: Annotated[
        Path | None, Option(metavar="BUNDLE", help="By default bundles/NAME, after the run.")
    ] = None,
    traces: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Drives for the gate: a run's, if they have moved."),
    ] = None,
    all_variants: Annotated[
        bool, Option("--all-variants", help="Gate bfloat16 even where int8 has beaten it.")
    ] = False,
    onnx: Annotated[Path | None, _foreign("Wrap this file.", metavar="FILE")] = None,
    params: Annotated[
        Path | None, _foreign("Its camera and crop, as a params.xml.", metavar="FILE")
    ] = None,
    layout: Annotated[str | None, _foreign("nchw or nhwc.")] = None,
    channels: Annotated[str | None, _foreign("rgb or bgr.")] = None,
    scaling: Annotated[
        str | None, _foreign("0..255, 0..1, -1..1, -0.5..0.5, imagenet, per-image or MEAN/SPREAD.")
    ] = None,
    units: Annotated[
        str | None,
        _foreign(
            "curvature, road-wheel-rad, road-wheel-deg, steering-wheel-rad or steering-wheel-deg."
        ),
    ] = None,
    positive: Annotated[str | None, _foreign("left or right.")] = None,
    full_scale: Annotated[
        float | None, _foreign("How many of those units an output of 1 means.")
    ] = None,
    output: Annotated[
        str | None, _foreign("The steering output's name, if it has several.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Turn a run into a bundle: ONNX, lower precisions, and the evidence that they drive alike."""
    from ..runtime.errors import SettingError

    stated = {
        "layout": layout,
        "channels": channels,
        "scaling": scaling,
        "units": units,
        "positive": positive,
    }
    optional = {"full_scale": full_scale, "output": output}
    if onnx is None:
        if params or any(value is not None for value in (stated | optional).values()):
            raise SettingError(
                "Those options describe a network trained elsewhere. Name it with --onnx."
            )
        bundle = _export_run(arch, run, out, traces or [], all_variants)
    else:
        if arch or run:
            raise SettingError("--onnx takes the place of --arch and --run. Give only one.")
        missing = [
            f"--{name}"
            for name, value in (stated | {"params": params, "traces": traces}).items()
            if not value
        ]
        if missing or not (params and traces):
            raise SettingError(
                f"Nothing about {onnx} is guessed. Also give {', '.join(missing)} (see --help)."
            )
        given = {name: value for name, value in (stated | optional).items() if value is not None}
        bundle = _export_onnx(
            onnx, given, params, traces, out or BUNDLES_FOLDER / onnx.stem, all_variants
        )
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


def _export_run(
    arch: str | None, run: Path | None, out: Path | None, traces: list[Path], all_variants: bool
) -> "Bundle":
    from ..export import export_run, export_untrained
    from ..runtime.errors import RunError, SettingError
    from ..train import Run
    from ..train.models import find_architecture

    wanted = find_architecture(arch) if arch else None
    source = Run.open(run) if run else Run.newest(wanted.name) if wanted else None
    if source is None:
        if wanted is None:
            raise SettingError("Say what to export, with --run RUN, --arch NAME or --onnx FILE.")
        errors.print(
            f"There is no run of {wanted.name} under runs/, so this bundle is UNTRAINED: good for "
            f"timing only.\nTo train: steerline train --arch {wanted.name} --traces DIR"
        )
        with progress_bars() as progress:
            return export_untrained(
                wanted.name, out or BUNDLES_FOLDER / wanted.folder_name, progress=progress
            )
    if wanted and wanted.name != source.settings.architecture:
        raise RunError(
            f"{run} is a run of {source.settings.architecture}, not {wanted.name}. Leave out --arch."
        )
    steps = f"{source.history()[-1].step:,} of {source.settings.recipe.steps:,} steps"
    if not (run or source.finished):
        raise RunError(
            f"The newest run, {source.folder}, has done only {steps}. Repeat its `steerline train` "
            "command to finish it, or name a run with --run."
        )
    errors.print(
        f"Exporting {source.folder}, {'' if source.finished else 'UNFINISHED, '}after {steps}"
    )
    with progress_bars() as progress:
        return export_run(
            source,
            out or BUNDLES_FOLDER / source.folder.resolve().name,
            traces=traces,
            all_variants=all_variants,
            progress=progress,
        )


def _export_onnx(
    model: Path,
    stated: dict[str, Any],
    params: Path,
    traces: list[Path],
    out: Path,
    all_variants: bool,
) -> "Bundle":
    from ..export import Conventions, export_onnx

    with progress_bars() as progress:
        return export_onnx(
            model,
            Conventions(**stated),
            params,
            traces,
            out,
            all_variants=all_variants,
            progress=progress,
        )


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
