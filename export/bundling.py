"""Assembling a bundle."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from pathlib import Path

import msgspec
import numpy as np
import torch

from ..runtime.arrays import Floats, Pixels
from ..runtime.bundle import Bundle, read_manifest
from ..runtime.camera import VIEW_SHAPE, Vehicle, wide_camera
from ..runtime.errors import BundleError
from ..runtime.manifest import MANIFEST_FILE, MODEL_FILE, PROBES_FILE, Manifest, Provenance, Variant
from ..runtime.progress import Progress, silent
from ..runtime.safety import Limits
from ..runtime.storage import checksum, staged_folder, write_document
from ..sim_bridge import Road
from ..traces import find_traces
from ..traces.params import read_params
from ..train import Recipe, Run, named_recipe
from ..train.loop import predict
from ..train.models import SteeringNetwork, find_architecture
from ..train.samples import Samples
from ..train.split import split_road
from .conventions import Conventions
from .foreign import ForeignNetwork
from .gate import Gate
from .int8 import CALIBRATION_VIEWS, write_int8
from .to_onnx import write_onnx

PROBES = 256
INT8_FILE = "model.int8.onnx"
# bfloat16 is a mode in which an engine runs the float32 file.
_VARIANTS = (
    Variant("float32", MODEL_FILE),
    Variant("bfloat16", MODEL_FILE),
    Variant("int8", INT8_FILE),
)
_LIBRARIES = ("steerline", "torch", "timm", "onnx", "openvino")


@dataclass(frozen=True)
class _Source:
    """A network, wherever it came from."""

    name: str
    advice: str  # for when the exported model does not match it
    write: Callable[[Path], None]
    predict: Callable[[Pixels], Floats]
    provenance: Provenance


def export_run(
    run: Run,
    out: str | Path,
    *,
    traces: Sequence[Path] = (),
    all_variants: bool = False,
    progress: Progress = silent,
) -> Bundle:
    """Export, make the variants, and keep those that pass the gate.

    `traces` says where the run's traces are, if they have moved. `all_variants` gates bfloat16 even
    where that is slow and int8 has beaten it.
    """
    settings = run.settings
    with _staged_bundle(Path(out)) as folder:
        network, found = run.network(), run.traces(traces)
        provenance = msgspec.structs.replace(
            _provenance(settings.architecture, network.parameter_count(), settings.recipe),
            steps_trained=run.history()[-1].step,
            traces={trace.fingerprint: trace.folder.name for trace in found},
        )
        roads = Road(found, settings.training), Road(found, settings.validation)
        source = _Source(
            "PyTorch",
            "Check that its loss converged.",
            partial(write_onnx, network),
            partial(predict, network),
            provenance,
        )
        manifest = _gated(source, folder, roads, settings.recipe, all_variants, progress)
    return Bundle(Path(out), manifest)


def export_onnx(
    model: str | Path,
    conventions: Conventions,
    params: str | Path,
    traces: Sequence[str | Path],
    out: str | Path,
    *,
    all_variants: bool = False,
    progress: Progress = silent,
) -> Bundle:
    """Wrap a network trained elsewhere, and gate it on `traces`.

    `params` is a params.xml whose region of interest is the crop that the network was trained on.
    """
    camera, vehicle = read_params(Path(params))
    network = ForeignNetwork(Path(model), conventions, vehicle)
    with _staged_bundle(Path(out)) as folder:
        found = [replace(trace.seen_by(camera), vehicle=vehicle) for trace in find_traces(traces)]
        calibration, validation = split_road(Road(found))
        provenance = _provenance(f"onnx:{Path(model).stem}", network.parameters, conventions)
        source = _Source(
            str(model),
            "Export it in float32, for any batch size.",
            network.write,
            network.predict,
            provenance,
        )
        roads = Road(found, calibration), Road(found, validation)
        manifest = _gated(source, folder, roads, named_recipe(), all_variants, progress)
    return Bundle(Path(out), manifest)


def _gated(
    source: _Source,
    folder: Path,
    roads: tuple[Road, Road],
    recipe: Recipe,
    all_variants: bool,
    progress: Progress,
) -> Manifest:
    training, held_out = (Samples(road, recipe, progress) for road in roads)
    calibration = training.plain(CALIBRATION_VIEWS, seed=0)[0]
    _write_models(source.write, folder, calibration, progress)
    draft = Manifest(
        trained=True,
        camera=held_out.road.camera,
        vehicle=held_out.road.vehicle,
        limits=Limits(trained_curvature=training.label_statistics()[1]),
        provenance=msgspec.structs.replace(source.provenance, validation=held_out.road.stretches),
        variants=_VARIANTS,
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
    int8 = Variant("int8", INT8_FILE, None, "it has no layer worth quantising")
    if INT8_FILE in draft.checksums:
        int8 = gate.judge(draft.variant("int8"))
    variants = (
        float32,
        gate.judge(draft.variant("bfloat16"), None if all_variants else int8),
        int8,
    )
    return _seal(
        folder, msgspec.structs.replace(draft, variants=variants), probes, gate.reference[:PROBES]
    )


def export_untrained(architecture: str, out: str | Path, *, progress: Progress = silent) -> Bundle:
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
        _write_models(partial(write_onnx, network), folder, probes, progress)
        draft = Manifest(
            trained=False,
            camera=wide_camera(),
            vehicle=Vehicle(),
            limits=Limits(),
            provenance=_provenance(chosen.name, network.parameter_count(), recipe),
            variants=tuple(variant for variant in _VARIANTS if (folder / variant.file).exists()),
            checksums={},
        )
        manifest = _seal(folder, draft, probes, predict(network, probes))
    return Bundle(Path(out), manifest)


def _staged_bundle(out: Path) -> contextlib.AbstractContextManager[Path]:
    """An earlier bundle is replaced, but only if nothing else has been put in its folder."""
    is_bundle = (out / PROBES_FILE).exists()  # either one may be the file that is damaged
    with contextlib.suppress(BundleError):
        is_bundle |= bool(read_manifest(out))
    own = (
        {MANIFEST_FILE, PROBES_FILE, *(variant.file for variant in _VARIANTS)} if is_bundle else ()
    )
    return staged_folder(out, replaces=own)


def _write_models(
    write: Callable[[Path], None], folder: Path, calibration: Pixels, progress: Progress
) -> None:
    task = "Writing ONNX and int8"
    progress(task, 0, 2)
    write(folder / MODEL_FILE)
    progress(task, 1, 2)
    write_int8(folder / MODEL_FILE, folder / INT8_FILE, calibration)
    progress(task, 2, 2)


def _provenance(architecture: str, parameters: int, recipe: Recipe | Conventions) -> Provenance:
    return Provenance(
        architecture=architecture,
        parameters=parameters,
        recipe=msgspec.structs.asdict(recipe),
        versions={name: metadata.version(name) for name in _LIBRARIES},
    )


def _checksums(folder: Path) -> dict[str, str]:
    return {path.name: checksum(path) for path in sorted(folder.iterdir())}


def _seal(folder: Path, draft: Manifest, probes: Pixels, expected: Floats) -> Manifest:
    served = {variant.file for variant in draft.variants if not variant.rejected}
    for path in list(folder.iterdir()):
        if path.name not in served:
            path.unlink()
    np.savez_compressed(folder / PROBES_FILE, image=probes, curvature=expected)
    manifest = msgspec.structs.replace(draft, checksums=_checksums(folder))
    write_document(folder / MANIFEST_FILE, manifest)
    return manifest
