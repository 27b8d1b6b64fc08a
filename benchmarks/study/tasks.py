"""What a worker does, here or on Ray. Each task keeps its result, and so can be repeated."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from ...export import TensorRtTarget, export_run
from ...runtime.bundle import Bundle
from ...runtime.choice import choose_engine
from ...runtime.engines import ENGINES
from ...runtime.errors import BundleError, EngineError
from ...runtime.manifest import Precision
from ...runtime.progress import Progress
from ...runtime.storage import write_document
from ...server import ServiceSettings, served
from ...sim_bridge import EpisodeRules
from ...train import Run
from ..closed_loop import ControlledScore, drive
from ..target import open_target
from .protocol import Protocol
from .results import Driven, read


def export(run_folder: Path, out: Path, protocol: Protocol, progress: Progress) -> tuple[str, str]:
    """The precision that the bundle is pinned to, and that variant's checksum."""
    run, engine, bundle = Run.open(run_folder), ENGINES[protocol.engine], None
    with contextlib.suppress(BundleError):
        bundle = Bundle.open(out)
    if bundle is None or bundle.manifest.provenance.checkpoint != run.checksum():
        bundle = export_run(
            run,
            out,
            # What is worthwhile would depend on how busy the machine was.
            gate_bfloat16="always" if protocol.precision == "bfloat16" else "if int8 fails",
            tensorrt=TensorRtTarget.find() if engine.symmetric_int8 else None,
            progress=progress,
        )
    precision = protocol.precision or _lowest_precision(bundle, protocol.engine)
    return precision, bundle.manifest.checksums[engine.variant(bundle.manifest, precision).file]


def _lowest_precision(bundle: Bundle, engine: str) -> str:
    """One that only just passed the gate may fail the probes on another engine or machine."""
    *lower, exact = reversed(get_args(Precision))
    for precision in lower:
        with contextlib.suppress(EngineError):
            choose_engine(bundle, engine=engine, precision=precision, threads=1)
            return str(precision)
    return str(exact)


def drive_condition(
    bundle: Path,
    pinned: tuple[str, str],
    traces: Sequence[Path],
    out: Path,
    protocol: Protocol,
    progress: Progress,
) -> Driven:
    earlier = read(out, Driven)
    if earlier and (earlier.model.precision, earlier.model.checksum) == pinned:
        return earlier
    settings = ServiceSettings(
        bundle=str(bundle), port=0, engine=protocol.engine, precision=pinned[0], threads=1
    )
    with served(settings) as url, open_target(url) as driver:
        vehicle = driver.deployment.manifest.vehicle
        rules = EpisodeRules.of(vehicle, frame_rate=protocol.control_rate)
        result = drive(
            driver, traces, episodes=protocol.episodes, rules=rules, progress=progress
        ).result
    score = {name: getattr(result, name) for name in ControlledScore.__struct_fields__}
    driven = Driven(model=result.model, score=ControlledScore(**score))
    write_document(out, driven)
    return driven
