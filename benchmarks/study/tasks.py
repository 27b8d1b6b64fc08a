"""What a worker does, here or on Ray. Each task keeps its result, and so can be repeated."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from ...export import Handling, TensorRtTarget, Variants, bundle_of, export_run
from ...runtime.bundle import Bundle
from ...runtime.camera import Vehicle
from ...runtime.choice import choose_engine
from ...runtime.engines import ENGINES
from ...runtime.errors import EngineError
from ...runtime.limits import Limits
from ...runtime.manifest import Precision
from ...runtime.options import EngineOptions
from ...runtime.pacing import FRAME_RATE
from ...runtime.progress import Progress
from ...runtime.storage import write_document
from ...sim_bridge import EpisodeRules
from ...train import Run
from ..driving.closed_loop import ControlledScore, drive
from ..target import open_target
from .protocol import Protocol
from .results import ConditionResult, read


def export(run_folder: Path, out: Path, protocol: Protocol, progress: Progress) -> tuple[str, str]:
    """The precision that the bundle is pinned to, and that variant's checksum."""
    run, engine = Run.open(run_folder), ENGINES[protocol.engine]
    variants = Variants(
        # What is worthwhile would depend on how busy the machine was.
        bfloat16="always" if protocol.precision == "bfloat16" else "if int8 fails",
        tensorrt=TensorRtTarget.find() if engine.symmetric_int8 else None,
    )
    bundle = bundle_of(run, out) or export_run(
        run, out, variants=variants, handling=_as_published(run.settings.vehicle), progress=progress
    )
    precision = protocol.precision or _lowest_precision(bundle, protocol.engine)
    return precision, bundle.manifest.checksums[engine.variant(bundle.manifest, precision).file]


def _as_published(vehicle: Vehicle) -> Handling:
    """The paper's network steers by itself, and its wheel moves at once."""
    limits = Limits.of(vehicle)
    return Handling(
        steering_delay=0.0,
        steering_lag=0.0,
        max_lateral_acceleration=limits.max_lateral_acceleration,
        max_lateral_jerk=limits.max_lateral_jerk,
        frame_rate=FRAME_RATE,
        follow=False,
    )


def _lowest_precision(bundle: Bundle, engine: str) -> str:
    """One that only just passed the gate may fail the probes on another engine or machine."""
    *lower, exact = reversed(get_args(Precision))
    for precision in lower:
        with contextlib.suppress(EngineError):
            options = EngineOptions(engine=engine, precision=precision, threads=1)
            choose_engine(dataclasses.replace(bundle, options=options))
            return str(precision)
    return str(exact)


def drive_condition(
    bundle: Path,
    pinned: tuple[str, str],
    traces: Sequence[Path],
    out: Path,
    protocol: Protocol,
    progress: Progress,
) -> ConditionResult:
    earlier = read(out, ConditionResult)
    if earlier and (earlier.model.precision, earlier.model.checksum) == pinned:
        return earlier
    options = EngineOptions(engine=protocol.engine, precision=pinned[0], threads=1)
    with open_target(bundle, options) as driver:
        vehicle = driver.deployment.manifest.vehicle
        rules = EpisodeRules.of(vehicle, frame_rate=protocol.control_rate)
        result = drive(
            driver, traces, episodes=protocol.episodes, rules=rules, progress=progress
        ).result
    score = {name: getattr(result, name) for name in ControlledScore.__struct_fields__}
    driven = ConditionResult(model=result.model, score=ControlledScore(**score))
    write_document(out, driven)
    return driven
