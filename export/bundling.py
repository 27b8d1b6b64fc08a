"""Assembling a bundle."""

import contextlib
from collections.abc import Sequence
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
from ..train import Recipe, Run, named_recipe
from ..train.loop import predict
from ..train.models import SteeringNetwork, find_architecture
from ..train.samples import Samples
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


def export_run(
    run: Run, out: str | Path, *, traces: Sequence[Path] = (), progress: Progress = silent
) -> Bundle:
    """Export, make the variants, and keep those that pass the gate.

    `traces` says where the run's traces are, if they have moved.
    """
    settings = run.settings
    with _staged_bundle(Path(out)) as folder:
        network = run.network()
        found = run.traces(traces)
        training = Samples(Road(found, settings.training), settings.recipe, progress)
        held_out = Samples(Road(found, settings.validation), settings.recipe, progress)
        _write_models(network, folder, training.plain(CALIBRATION_VIEWS, seed=0)[0], progress)
        draft = Manifest(
            trained=True,
            camera=settings.camera,
            vehicle=settings.vehicle,
            limits=Limits(trained_curvature=settings.trained_curvature),
            provenance=msgspec.structs.replace(
                _provenance(settings.architecture, network, settings.recipe),
                steps_trained=run.history()[-1].step,
                traces={trace.fingerprint: trace.folder.name for trace in found},
                validation=settings.validation,
            ),
            variants=_VARIANTS,
            checksums=_checksums(folder),
        )
        gate = Gate(folder, draft, held_out, progress)
        probes = gate.views[:PROBES]
        float32 = gate.judge_float32(predict(network, probes))
        if float32.rejected:
            raise BundleError(
                f"The ONNX model does not match PyTorch: {float32.rejected}. No bundle was written. "
                "Check that the run's loss converged."
            )
        variants = (float32, *map(gate.judge, _VARIANTS[1:]))
        manifest = _seal(
            folder,
            msgspec.structs.replace(draft, variants=variants),
            probes,
            gate.reference[:PROBES],
        )
    return Bundle(Path(out), manifest)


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
        _write_models(network, folder, probes, progress)
        draft = Manifest(
            trained=False,
            camera=wide_camera(),
            vehicle=Vehicle(),
            limits=Limits(),
            provenance=_provenance(chosen.name, network, recipe),
            variants=_VARIANTS,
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
    network: SteeringNetwork, folder: Path, calibration: Pixels, progress: Progress
) -> None:
    task = "Writing ONNX and int8"
    progress(task, 0, 2)
    write_onnx(network, folder / MODEL_FILE)
    progress(task, 1, 2)
    write_int8(folder / MODEL_FILE, folder / INT8_FILE, calibration)
    progress(task, 2, 2)


def _provenance(architecture: str, network: SteeringNetwork, recipe: Recipe) -> Provenance:
    return Provenance(
        architecture=architecture,
        parameters=network.parameter_count(),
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
