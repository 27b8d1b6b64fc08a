"""export-model"""

import enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from .console import CHECK_FAILED, errors, print_json, progress_bars
from .export_summary import describe_bundle
from .options import Json

if TYPE_CHECKING:
    from ..export import TensorRtTarget
    from ..runtime.bundle import Bundle

BUNDLES_FOLDER = Path("bundles")


class Target(str, enum.Enum):
    ONNX = "onnx"
    TENSORRT = "tensorrt"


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
    target: Annotated[
        Target, Option(help="tensorrt adds float16 and int8 for NVIDIA GPUs, and their engines.")
    ] = Target.ONNX,
    gpu: Annotated[
        list[str] | None,
        Option(
            metavar="SM", help="Build ahead of time for this GPU, such as sm89. May be repeated."
        ),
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

    if gpu and target is not Target.TENSORRT:
        raise SettingError("--gpu is for TensorRT. Add --target tensorrt.")
    tensorrt = None
    if target is Target.TENSORRT:
        from ..export import TensorRtTarget

        tensorrt = TensorRtTarget.find(gpu or ())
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
        bundle = _export_run(arch, run, out, traces or [], all_variants, tensorrt)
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
            onnx, given, params, traces, out or BUNDLES_FOLDER / onnx.stem, all_variants, tensorrt
        )
    if as_json:
        manifest = bundle.manifest
        print_json(
            {
                "bundle": str(bundle.folder),
                "trained": manifest.trained,
                "variants": manifest.variants,
                "engines": manifest.engines,
            }
        )
    else:
        describe_bundle(bundle)
    if bundle.manifest.crashes_mostly:
        raise Exit(CHECK_FAILED)


def _export_run(
    arch: str | None,
    run: Path | None,
    out: Path | None,
    traces: list[Path],
    all_variants: bool,
    tensorrt: "TensorRtTarget | None",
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
                wanted.name,
                out or BUNDLES_FOLDER / wanted.folder_name,
                tensorrt=tensorrt,
                progress=progress,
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
            gate_bfloat16="always" if all_variants else "if worthwhile",
            tensorrt=tensorrt,
            progress=progress,
        )


def _export_onnx(
    model: Path,
    stated: dict[str, Any],
    params: Path,
    traces: list[Path],
    out: Path,
    all_variants: bool,
    tensorrt: "TensorRtTarget | None",
) -> "Bundle":
    from ..export import Conventions, export_onnx

    with progress_bars() as progress:
        return export_onnx(
            model,
            Conventions(**stated),
            params,
            traces,
            out,
            gate_bfloat16="always" if all_variants else "if worthwhile",
            tensorrt=tensorrt,
            progress=progress,
        )
