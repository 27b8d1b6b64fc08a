"""From a run, a foreign file or random weights to a bundle."""

import contextlib
import logging
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import msgspec
import numpy as np
import torch

from ..runtime.bundle import Bundle, read_manifest
from ..runtime.camera import VIEW_SHAPE, Camera, Vehicle, wide_camera
from ..runtime.errors import BundleError, RunError, SettingError
from ..runtime.limits import Limits
from ..runtime.manifest import MANIFEST_FILE, MODEL_FILE, Manifest, Provenance
from ..runtime.progress import Progress, silent
from ..sim_bridge import Road
from ..sim_bridge.repeats import distinct_road, landmarks_of
from ..traces import Places, find_traces
from ..traces.params import read_params
from ..train import Recipe, Run, named_recipe
from ..train.models import SteeringNetwork, find_architecture
from ..train.samples import Samples
from ..train.split import split_road
from .assembly import USUAL_VARIANTS, Variants, assembling
from .conventions import Conventions
from .foreign import ForeignNetwork
from .handling import USUAL_HANDLING, Handling
from .outputs import WithOutputs
from .reach import points_in_reach
from .to_onnx import write_onnx

BUNDLES_FOLDER = Path("bundles")
_LIBRARIES = ("steerline", "torch", "timm", "onnx", "openvino")

_log = logging.getLogger(__name__)


def export_run(
    run: Run,
    out: str | Path,
    *,
    traces: Places = (),
    variants: Variants = USUAL_VARIANTS,
    handling: Handling = USUAL_HANDLING,
    progress: Progress = silent,
) -> Bundle:
    """Export, make the variants, and keep those that pass the gate.

    `traces` says where the run's traces are, if they have moved.
    """
    settings = run.settings
    with assembling(Path(out), variants, handling, progress) as assembly:
        trained, found = run.network(), run.traces(traces)
        training, held_out = (
            Samples(Road(found, part), settings.recipe, progress)
            for part in (settings.training, settings.validation)
        )
        points = points_in_reach(trained, training, held_out)
        network = WithOutputs(trained, settings.vehicle.scale, points)
        for extra in network.extras:
            extra.calibrate(trained, training, held_out, progress)
        write_onnx(network, assembly.folder / MODEL_FILE)
        provenance = msgspec.structs.replace(
            _provenance(settings.architecture, trained.parameter_count(), settings.recipe),
            steps_trained=run.history()[-1].step,
            checkpoint=run.checksum(),
            teacher=settings.teacher,
            traces={trace.fingerprint: trace.folder.name for trace in found},
            landmarks=landmarks_of(training.road, progress),
        )
        mismatch = "PyTorch", "Check that its loss converged."
        return assembly.gated(network, provenance, training, held_out, found, mismatch)


def bundle_of(run: Run, folder: str | Path | None) -> Bundle | None:
    """The bundle there, if it is whole and holds this very run's weights."""
    if folder is not None:
        with contextlib.suppress(BundleError):
            bundle = Bundle.open(folder)
            if bundle.manifest.provenance.checkpoint == run.checksum():
                return bundle
    return None


def export_onnx(
    model: str | Path,
    conventions: Conventions,
    params: str | Path,
    traces: Places,
    out: str | Path,
    *,
    variants: Variants = USUAL_VARIANTS,
    handling: Handling = USUAL_HANDLING,
    progress: Progress = silent,
) -> Bundle:
    """Wrap a network trained elsewhere, and gate it on `traces`.

    `params` is a params.xml whose region of interest is the crop that the network was trained on.
    """
    camera, vehicle = read_params(Path(params))
    network = ForeignNetwork(Path(model), conventions, vehicle)
    with assembling(Path(out), variants, handling, progress) as assembly:
        found = [replace(trace.seen_by(camera), vehicle=vehicle) for trace in find_traces(traces)]
        calibration, validation = (
            Samples(Road(found, part), named_recipe(), progress)
            for part in split_road(distinct_road(found, progress))
        )
        network.check_not_stuck(calibration)
        network.write(assembly.folder / MODEL_FILE)
        provenance = _provenance(f"onnx:{Path(model).stem}", network.parameters, conventions)
        mismatch = str(model), "Export it in float32, for any batch size."
        return assembly.gated(network, provenance, calibration, validation, found, mismatch)


def export_untrained(
    architecture: str,
    out: str | Path,
    *,
    camera: Camera | None = None,
    variants: Variants = USUAL_VARIANTS,
    handling: Handling = USUAL_HANDLING,
    progress: Progress = silent,
) -> Bundle:
    """Random weights, for sizing hardware. It skips the gate, and never replaces a trained bundle."""
    chosen, recipe = find_architecture(architecture), named_recipe()
    if (Path(out) / MANIFEST_FILE).exists() and read_manifest(Path(out)).trained:
        raise BundleError(
            f"{out} holds a trained bundle, and there is no run to replace it with. "
            "Name the run with --run, or a new folder with --out."
        )
    with assembling(Path(out), variants, handling, progress) as assembly:
        torch.manual_seed(recipe.seed)
        network = WithOutputs(SteeringNetwork(chosen, recipe))
        write_onnx(network, assembly.folder / MODEL_FILE)
        probes = np.random.default_rng(recipe.seed).integers(0, 256, (32, *VIEW_SHAPE), np.uint8)
        draft = Manifest(
            trained=False,
            camera=camera or wide_camera(),
            vehicle=Vehicle(),
            limits=Limits(),
            provenance=_provenance(chosen.name, network.network.parameter_count(), recipe),
            outputs=network.outputs,
            variants=assembly.write_variants(probes, trained=False),
        )
        draft = handling.fitted(draft, (), network.arc_lengths)
        return assembly.sealed(draft, probes, network.predict(probes), probes[0])


def export_named(
    architecture: str | None,
    folder: Path | None,
    out: Path | None,
    traces: Places,
    variants: Variants,
    handling: Handling,
    progress: Progress,
) -> Bundle:
    """The run in `folder`; or else the architecture's newest run; or else its random weights."""
    wanted = find_architecture(architecture) if architecture else None
    run = Run.open(folder) if folder else Run.newest(wanted.name) if wanted else None
    if run is None:
        if wanted is None:
            raise SettingError("Say what to export, with --run RUN, --arch NAME or --onnx FILE.")
        _log.info(
            f"There is no run of {wanted.name} under runs/, so this bundle is UNTRAINED: good for "
            f"timing only.\nTo train: steerline train --arch {wanted.name} --traces DIR"
        )
        out = out or BUNDLES_FOLDER / wanted.folder_name
        return export_untrained(
            wanted.name, out, variants=variants, handling=handling, progress=progress
        )
    if wanted and wanted.name != run.settings.architecture:
        raise RunError(
            f"{folder} is a run of {run.settings.architecture}, not {wanted.name}. Leave out --arch."
        )
    steps = f"{run.history()[-1].step:,} of {run.settings.recipe.steps:,} steps"
    if not (folder or run.finished):
        raise RunError(
            f"The newest run, {run.folder}, has done only {steps}. Repeat its `steerline train` "
            "command to finish it, or name a run with --run."
        )
    _log.info("Exporting %s, %safter %s", run.folder, "" if run.finished else "UNFINISHED, ", steps)
    out = out or BUNDLES_FOLDER / run.folder.resolve().name
    return export_run(
        run, out, traces=traces, variants=variants, handling=handling, progress=progress
    )


def _provenance(architecture: str, parameters: int, recipe: Recipe | Conventions) -> Provenance:
    return Provenance(
        architecture=architecture,
        parameters=parameters,
        recipe=msgspec.json.decode(msgspec.json.encode(recipe)),  # as it will be read back
        versions={name: metadata.version(name) for name in _LIBRARIES},
    )
