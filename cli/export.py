"""export-model"""

import enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Exit, Option

from .console import CHECK_FAILED, print_json, progress_bars
from .export_summary import describe_bundle
from .options import Json, in_seconds
from .parsing import Group

if TYPE_CHECKING:
    from ..export import Handling

_NEEDED_FOR_ONNX = ("layout", "channels", "scaling", "units", "positive", "params", "traces")


class ExportTarget(str, enum.Enum):
    ONNX = "onnx"
    TENSORRT = "tensorrt"


def _foreign(text: str, *names: str, **options: Any) -> Any:
    return Option(*names, help=text, rich_help_panel="A network trained elsewhere", **options)


def _vehicle(text: str, default: str, top: float) -> Any:
    return Option(help=text, show_default=default, min=0, max=top, rich_help_panel="The vehicle")


def handling_options(
    vehicle_delay_ms: Annotated[
        float | None, _vehicle("The steering's dead time.", "as in params.xml, or 0", 5000)
    ] = None,
    vehicle_lag_ms: Annotated[
        float | None, _vehicle("The wheel's time constant.", "as in params.xml, or 0", 5000)
    ] = None,
    max_lateral_acceleration: Annotated[
        float | None, _vehicle("The limit, in m/s².", "enough for the recorded driving", 1000)
    ] = None,
    max_lateral_jerk: Annotated[
        float | None, _vehicle("The limit, in m/s³.", "enough for the recorded driving", 1000)
    ] = None,
    frame_rate: Annotated[
        float | None, _vehicle("The camera's on the car, in Hz.", "that of the traces", 1000)
    ] = None,
    follow: Annotated[
        bool | None,
        Option(
            "--follow/--no-follow",
            help="Allow for speed and delay, or steer by the network's curvature alone.",
            show_default="follow, unless a network with no path drives worse for it",
            rich_help_panel="The vehicle",
        ),
    ] = None,
) -> "Handling":
    from ..export import Handling

    return Handling(
        steering_delay=in_seconds(vehicle_delay_ms),
        steering_lag=in_seconds(vehicle_lag_ms),
        max_lateral_acceleration=max_lateral_acceleration,
        max_lateral_jerk=max_lateral_jerk,
        frame_rate=frame_rate,
        follow=follow,
    )


def export(
    context: Context,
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
        ExportTarget,
        Option(help="tensorrt adds float16 and int8 for NVIDIA GPUs, and their engines."),
    ] = ExportTarget.ONNX,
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
    channels: Annotated[
        str | None, _foreign("rgb, bgr, grey, yuv, or yuv-swapped for RGB2YUV of a BGR picture.")
    ] = None,
    scaling: Annotated[
        str | None, _foreign("0..255, 0..1, -1..1, -0.5..0.5, imagenet, per-image or MEAN/SPREAD.")
    ] = None,
    units: Annotated[
        str | None,
        _foreign(
            "curvature, road-wheel-rad, road-wheel-deg, steering-wheel-rad, steering-wheel-deg, "
            "normalised (1 is full lock), or logged (as in the log that --params came from)."
        ),
    ] = None,
    positive: Annotated[str | None, _foreign("left or right.")] = None,
    full_scale: Annotated[
        float | None, _foreign("How many of those units an output of 1 means.")
    ] = None,
    steering_centre: Annotated[
        float | None, _foreign("Its output for straight ahead, if not 0.")
    ] = None,
    output: Annotated[
        str | None, _foreign("The steering output's name, if it has several.")
    ] = None,
    output_index: Annotated[
        int | None, _foreign("The steering's place among that output's values, from 0.")
    ] = None,
    bins: Annotated[
        bool | None,
        _foreign("Those values score steerings from -1 to 1, and the best one steers.", "--bins"),
    ] = None,
    *,
    handling: Annotated["Handling", Group(handling_options)],
    as_json: Json = False,
) -> None:
    """Turn a run into a bundle: ONNX, lower precisions, and the evidence that they drive alike."""
    from .. import export as exporting
    from ..export.bundling import BUNDLES_FOLDER, export_named
    from ..runtime.errors import SettingError

    if gpu and target is not ExportTarget.TENSORRT:
        raise SettingError("--gpu is for TensorRT. Add --target tensorrt.")
    variants = exporting.Variants(
        bfloat16="always" if all_variants else "if worthwhile",
        tensorrt=exporting.TensorRtTarget.find(gpu or ())
        if target is ExportTarget.TENSORRT
        else None,
    )
    fields = exporting.Conventions.__struct_fields__
    stated = {name: context.params[name] for name in fields if context.params[name] is not None}
    with progress_bars() as progress:
        if onnx is None:
            if params or stated:
                raise SettingError(
                    "Those options describe a network trained elsewhere. Name it with --onnx."
                )
            bundle = export_named(arch, run, out, traces or (), variants, handling, progress)
        else:
            if arch or run:
                raise SettingError("--onnx takes the place of --arch and --run. Give only one.")
            missing = [f"--{name}" for name in _NEEDED_FOR_ONNX if not context.params[name]]
            if units == "logged" and not positive:
                missing.remove("--positive")
            if missing or not (params and traces):
                raise SettingError(
                    f"Nothing about {onnx} is guessed. Also give {', '.join(missing)} (see --help)."
                )
            conventions, out = exporting.Conventions(**stated), out or BUNDLES_FOLDER / onnx.stem
            bundle = exporting.export_onnx(
                onnx,
                conventions,
                params,
                traces,
                out,
                variants=variants,
                handling=handling,
                progress=progress,
            )
    if as_json:
        parts = ("trained", "variants", "engines", "vehicle", "limits", "following", "frame_rate")
        told = {name: getattr(bundle.manifest, name) for name in parts}
        print_json({"bundle": str(bundle.folder)} | told)
    else:
        describe_bundle(bundle)
    if bundle.manifest.crashes_mostly:
        raise Exit(CHECK_FAILED)
