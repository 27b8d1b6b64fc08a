"""Assembling a bundle."""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
import torch

from ..runtime.arrays import Floats, Pixels
from ..runtime.bundle import Bundle, read_manifest
from ..runtime.camera import VIEW_SHAPE, Camera, Vehicle, wide_camera
from ..runtime.errors import BundleError
from ..runtime.limits import Limits
from ..runtime.manifest import MANIFEST_FILE, MODEL_FILE, PROBES_FILE, Manifest, Provenance, Variant
from ..runtime.progress import Progress, silent
from ..runtime.storage import checksum, staged_folder, write_document
from ..sim_bridge import Road
from ..sim_bridge.repeats import distinct_road, landmarks_of
from ..traces import Places, find_traces
from ..traces.params import read_params
from ..train import Recipe, Run, named_recipe
from ..train.models import SteeringNetwork, find_architecture
from ..train.samples import Samples
from ..train.split import split_road
from .conventions import Conventions
from .float16 import write_float16
from .foreign import ForeignNetwork
from .gate import PROBES, Gate
from .int8 import CALIBRATION_VIEWS, write_int8
from .novelty import WithNovelty, calibrated
from .tensor_rt import ENGINE_FILES, TensorRtTarget
from .to_onnx import write_onnx

When = Literal["always", "if worthwhile", "if int8 fails"]

_FLOAT32 = Variant("float32", MODEL_FILE)
_BFLOAT16 = Variant("bfloat16", MODEL_FILE)  # a mode in which an engine runs the float32 file
_INT8 = Variant("int8", "model.int8.onnx")
_GPU_VARIANTS = (
    Variant("float16", "model.float16.onnx"),
    Variant("int8", "model.int8-symmetric.onnx", symmetric=True),
)
_LIBRARIES = ("steerline", "torch", "timm", "onnx", "openvino")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Source:
    """A network, wherever it came from."""

    name: str
    advice: str  # for when the exported model does not match it
    write: Callable[[Samples, Samples, Path], None]  # given training and held-out samples
    predict: Callable[[Pixels], Floats]
    provenance: Provenance


def export_run(
    run: Run,
    out: str | Path,
    *,
    traces: Places = (),
    gate_bfloat16: When = "if worthwhile",
    tensorrt: TensorRtTarget | None = None,
    progress: Progress = silent,
) -> Bundle:
    """Export, make the variants, and keep those that pass the gate.

    `traces` says where the run's traces are, if they have moved. Gating bfloat16 is not worthwhile
    where it is slow and int8 has beaten it. `tensorrt` adds the variants for GPUs, and engines.
    """
    settings = run.settings
    with _staged_bundle(Path(out)) as folder:
        network, found = run.network(), run.traces(traces)
        roads = Road(found, settings.training), Road(found, settings.validation)
        provenance = msgspec.structs.replace(
            _provenance(settings.architecture, network.parameter_count(), settings.recipe),
            steps_trained=run.history()[-1].step,
            checkpoint=run.checksum(),
            teacher=settings.teacher,
            traces={trace.fingerprint: trace.folder.name for trace in found},
            landmarks=landmarks_of(roads[0], progress),
        )
        source = _Source(
            "PyTorch",
            "Check that its loss converged.",
            lambda training, held_out, path: write_onnx(
                calibrated(network, training, held_out, progress), path
            ),
            network.predict,
            provenance,
        )
        manifest = _gated(source, folder, roads, settings.recipe, gate_bfloat16, tensorrt, progress)
        _check_no_worse(manifest, Path(out))
    return Bundle(Path(out), manifest)


def export_onnx(
    model: str | Path,
    conventions: Conventions,
    params: str | Path,
    traces: Places,
    out: str | Path,
    *,
    gate_bfloat16: When = "if worthwhile",
    tensorrt: TensorRtTarget | None = None,
    progress: Progress = silent,
) -> Bundle:
    """Wrap a network trained elsewhere, and gate it on `traces`.

    `params` is a params.xml whose region of interest is the crop that the network was trained on.
    """
    camera, vehicle = read_params(Path(params))
    network = ForeignNetwork(Path(model), conventions, vehicle)
    with _staged_bundle(Path(out)) as folder:
        found = [replace(trace.seen_by(camera), vehicle=vehicle) for trace in find_traces(traces)]
        calibration, validation = split_road(distinct_road(found, progress))
        provenance = _provenance(f"onnx:{Path(model).stem}", network.parameters, conventions)
        source = _Source(
            str(model),
            "Export it in float32, for any batch size.",
            lambda training, held_out, path: network.write(path),
            network.predict,
            provenance,
        )
        roads = Road(found, calibration), Road(found, validation)
        manifest = _gated(source, folder, roads, named_recipe(), gate_bfloat16, tensorrt, progress)
        _check_no_worse(manifest, Path(out))
    return Bundle(Path(out), manifest)


def _gated(
    source: _Source,
    folder: Path,
    roads: tuple[Road, Road],
    recipe: Recipe,
    gate_bfloat16: When,
    tensorrt: TensorRtTarget | None,
    progress: Progress,
) -> Manifest:
    training, held_out = (Samples(road, recipe, progress) for road in roads)
    calibration = training.plain(CALIBRATION_VIEWS, seed=0)[0]
    written = _write_models(
        partial(source.write, training, held_out), folder, calibration, tensorrt, progress
    )
    draft = Manifest(
        trained=True,
        camera=held_out.road.camera,
        vehicle=held_out.road.vehicle,
        limits=Limits.of(held_out.road.vehicle, training.label_statistics()[1]),
        provenance=msgspec.structs.replace(source.provenance, validation=held_out.road.stretches),
        variants=written,
        checksums=_checksums(folder),
    )
    gate = Gate(folder, draft, held_out, progress)
    probes = gate.views[:PROBES]
    float32 = gate.judge_float32(source.predict(probes))
    if float32.rejected:
        raise BundleError(
            f"The exported model does not match {source.name}: {float32.rejected}. No bundle was "
            f"written. {source.advice}"
        )
    lower = [variant if variant.rejected else gate.judge(variant) for variant in written[2:]]
    if gate_bfloat16 == "if int8 fails" and not lower[0].rejected:
        bfloat16 = msgspec.structs.replace(_BFLOAT16, rejected="int8 passed, so it was not gated")
    else:
        bfloat16 = gate.judge(_BFLOAT16, lower[0] if gate_bfloat16 == "if worthwhile" else None)
    variants = (float32, bfloat16, *lower)
    expected = {"curvature": gate.reference[:PROBES], "novelty": gate.novelties[:PROBES]}
    judged = msgspec.structs.replace(draft, variants=variants)
    return _seal(folder, judged, probes, expected, training.typical_view(), tensorrt, progress)


def export_untrained(
    architecture: str,
    out: str | Path,
    *,
    camera: Camera | None = None,
    tensorrt: TensorRtTarget | None = None,
    progress: Progress = silent,
) -> Bundle:
    """Random weights, for sizing hardware. It skips the gate, and never replaces a trained bundle."""
    chosen, recipe = find_architecture(architecture), named_recipe()
    if (Path(out) / MANIFEST_FILE).exists() and read_manifest(Path(out)).trained:
        raise BundleError(
            f"{out} holds a trained bundle, and there is no run to replace it with. "
            "Name the run with --run, or a new folder with --out."
        )
    with _staged_bundle(Path(out)) as folder:
        torch.manual_seed(recipe.seed)
        network = SteeringNetwork(chosen, recipe).eval()
        probes = np.random.default_rng(recipe.seed).integers(0, 256, (32, *VIEW_SHAPE), np.uint8)
        written = _write_models(
            partial(write_onnx, WithNovelty(network)),
            folder,
            probes,
            tensorrt,
            progress,
            trained=False,
        )
        draft = Manifest(
            trained=False,
            camera=camera or wide_camera(),
            vehicle=Vehicle(),
            limits=Limits(),
            provenance=_provenance(chosen.name, network.parameter_count(), recipe),
            variants=written,
            checksums={},
        )
        manifest = _seal(
            folder,
            draft,
            probes,
            {"curvature": network.predict(probes)},
            probes[0],
            tensorrt,
            progress,
        )
    return Bundle(Path(out), manifest)


def _check_no_worse(new: Manifest, out: Path) -> None:
    """A model that cannot drive may be written for study, but never over one that can."""
    if not (new.gate_episodes and new.crashes_mostly):
        return
    crashes = (
        f"The model crashes in {new.gate_episodes.float32_crashes} of the gate's "
        f"{new.gate_episodes.episodes} episodes"
    )
    earlier = None
    with contextlib.suppress(BundleError):
        earlier = read_manifest(out)
    if earlier and earlier.trained and not earlier.crashes_mostly:
        raise BundleError(
            f"{crashes}, so the bundle in {out} is kept. To look into the new model, name a new "
            "folder with --out."
        )
    _log.warning("%s. Do not deploy it.", crashes)


def _staged_bundle(out: Path) -> contextlib.AbstractContextManager[Path]:
    """An earlier bundle is replaced, but only if nothing else has been put in its folder."""
    is_bundle = (out / PROBES_FILE).exists()  # either one may be the file that is damaged
    with contextlib.suppress(BundleError):
        is_bundle |= bool(read_manifest(out))
    models = (variant.file for variant in (_FLOAT32, _INT8, *_GPU_VARIANTS))
    own = {MANIFEST_FILE, PROBES_FILE, *models, *ENGINE_FILES.values()}
    return staged_folder(out, replaces=own if is_bundle else ())


def _write_models(
    write: Callable[[Path], None],
    folder: Path,
    calibration: Pixels,
    tensorrt: TensorRtTarget | None,
    progress: Progress,
    trained: bool = True,
) -> tuple[Variant, ...]:
    """Float32 and bfloat16, then int8, then any for GPUs."""
    task, source = "Writing ONNX files", folder / MODEL_FILE
    lower = [_INT8, *(_GPU_VARIANTS if tensorrt else ())]
    progress(task, 0, len(lower) + 1)
    write(source)
    for index, variant in enumerate(lower):
        progress(task, index + 1, len(lower) + 1)
        target = folder / variant.file
        if variant.precision == "float16":
            write_float16(source, target)
        else:
            write_int8(source, target, calibration, symmetric=variant.symmetric, trained=trained)
        if not target.exists():
            lower[index] = msgspec.structs.replace(
                variant, rejected="it has no layer worth quantising"
            )
    progress(task, len(lower) + 1, len(lower) + 1)
    return (_FLOAT32, _BFLOAT16, *lower)


def _provenance(architecture: str, parameters: int, recipe: Recipe | Conventions) -> Provenance:
    return Provenance(
        architecture=architecture,
        parameters=parameters,
        recipe=msgspec.structs.asdict(recipe),
        versions={name: metadata.version(name) for name in _LIBRARIES},
    )


def _checksums(folder: Path) -> dict[str, str]:
    return {path.name: checksum(path) for path in sorted(folder.iterdir())}


def _seal(
    folder: Path,
    draft: Manifest,
    probes: Pixels,
    expected: dict[str, Floats],
    typical: Pixels,
    tensorrt: TensorRtTarget | None,
    progress: Progress,
) -> Manifest:
    engines = (
        tensorrt.build(folder, draft, probes, expected["curvature"], progress) if tensorrt else ()
    )
    served = {variant.file for variant in draft.variants if not variant.rejected}
    served |= {engine.file for engine in engines if not engine.rejected}
    for path in list(folder.iterdir()):
        if path.name not in served:
            path.unlink()
    np.savez_compressed(folder / PROBES_FILE, image=probes, typical=typical, **expected)  # type: ignore[arg-type]
    manifest = msgspec.structs.replace(draft, engines=engines, checksums=_checksums(folder))
    write_document(folder / MANIFEST_FILE, manifest)
    return manifest
