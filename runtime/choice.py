"""Choosing an engine: of those that pass the bundle's probes on this machine, the fastest."""

import contextlib
import logging
import math
import statistics
from pathlib import Path
from typing import get_args

import msgspec

from .arrays import Outputs, Pixels
from .bundle import Bundle
from .engines import ENGINES, Engine, EngineSpec
from .engines.cuda import find_gpu
from .errors import EngineError
from .hardware import this_machine, usable_cores
from .manifest import Manifest, Precision
from .pacing import FRAME_RATE, REHEARSAL_SHARE, WALL_TIMER, Timer, paced, rehearsal_passes, timed
from .parity import output_objection
from .storage import cache_folder, digest_of, remember

SCREENING_FRAMES = 3
FINAL_ROUNDS, FRAMES_PER_ROUND = 4, 3
FINALISTS = 3
CLOSE = 1.5  # times the leader's latency; beyond it, noise cannot have changed the order
THREAD_GAIN = 0.9  # more threads must save a tenth, since they take cores from the rest of the car
WARM_UP_FRAMES = 3

_log = logging.getLogger(__name__)


def choose_engine(bundle: Bundle, timer: Timer = WALL_TIMER) -> Engine:
    """A warm engine, within the bundle's options. The choice is cached."""
    specs, (views, expected) = _candidates(bundle), bundle.probes()
    record = _record_path(bundle, specs)
    with contextlib.suppress(OSError, msgspec.DecodeError, EngineError):
        remembered = msgspec.json.decode(record.read_bytes(), type=EngineSpec)
        if remembered in specs:
            chosen = _warm(bundle, remembered, views)
            # A GPU's engine may have been built anew, and no two builds round alike.
            if not (chosen.on_gpu and _probe(bundle.manifest, chosen, views, expected)):
                return chosen

    _log.info("Timing %d ways to run this bundle (once per machine)", len(specs))
    objections = []
    costs: dict[EngineSpec, float] = {}
    finalists: list[Engine] = []
    for spec in specs:
        leader = min(costs.values(), default=math.inf)
        alone = msgspec.structs.replace(spec, threads=1)
        try:
            if costs.get(alone, 0) / spec.threads > leader:  # not even if it scaled perfectly
                continue
            candidate = _warm(bundle, spec, views)
            costs[spec] = min(_costs(candidate, views, SCREENING_FRAMES, timer))
            finalists.append(candidate)
        except EngineError as error:
            objections.append(str(error))
            _log.warning("%s", error)
        finalists = sorted(finalists, key=lambda each: costs[each.spec])[:FINALISTS]
    close = {
        each.spec: each for each in finalists if costs[each.spec] < CLOSE * min(costs.values())
    }
    for spec in dict.fromkeys(
        [*_ranked(close, views, timer), *sorted(costs, key=costs.__getitem__)]
    ):
        chosen = close.get(spec) or _warm(bundle, spec, views)
        objection = _probe(bundle.manifest, chosen, views, expected)
        if not objection:
            # A GPU that is busy today must not leave the CPU chosen for good.
            if all(each in costs for each in specs if ENGINES[each.name].on_gpu):
                remember(record, msgspec.json.encode(spec))
            return chosen
        objections.append(f"{spec} fails the probes: {objection}")
        _log.warning("%s", objections[-1])
    raise EngineError(
        f"No engine can run {bundle.folder} as asked. {'; '.join(objections)}. "
        "Try another --engine or --precision."
    )


def usable_engine(name: str) -> type[Engine]:
    if name not in ENGINES:
        raise EngineError(f"There is no engine {name!r}. Choose from: {', '.join(ENGINES)}.")
    if obstacle := ENGINES[name].obstacle():
        raise EngineError(f"{obstacle}\n`steerline doctor` shows what can run here.")
    return ENGINES[name]


def _candidates(bundle: Bundle) -> list[EngineSpec]:
    engine, precision = bundle.options.engine, bundle.options.precision
    thread_counts = (bundle.options.threads,) if bundle.options.threads else (1, 2, 4)
    if engine is None:
        kinds = [kind for kind in ENGINES.values() if not kind.obstacle()]
    else:
        kinds = [usable_engine(engine)]
    if precision and not any(kind.offered(bundle.manifest, precision) for kind in kinds):
        kinds[0].variant(bundle.manifest, precision)  # raises, with the reason
    specs = [
        EngineSpec(kind.name, each, threads)
        for each in reversed(get_args(Precision))  # likely winners first, so that losers end early
        for kind in kinds
        for threads in ((1,) if kind.on_gpu else thread_counts)
        if precision in (None, each)
        and each in kind.precisions()
        and kind.offered(bundle.manifest, each)
        and threads <= usable_cores()
    ]
    if not specs:
        raise EngineError(
            f"{engine or 'No engine'} {'cannot' if engine else 'can'} run {precision} on this "
            "machine. Try another --engine or --precision."
        )
    return specs


def _record_path(bundle: Bundle, specs: list[EngineSpec]) -> Path:
    versions = [ENGINES[spec.name].version() for spec in specs]
    on_gpu = any(ENGINES[spec.name].on_gpu for spec in specs)
    machine = this_machine(), find_gpu() if on_gpu else None
    key = digest_of([bundle.manifest.checksums, machine, specs, versions])
    return cache_folder("engines") / f"{key}.json"


def _warm(bundle: Bundle, spec: EngineSpec, views: Pixels) -> Engine:
    try:
        engine = ENGINES[spec.name].open(bundle, spec)
        engine.infer(views[:WARM_UP_FRAMES])
    except Exception as error:  # the libraries share no narrower base class
        raise EngineError(f"{spec} cannot run: {error}") from error
    return engine


def _costs(engine: Engine, views: Pixels, frames: int, timer: Timer) -> list[float]:
    """Paced, and each after its rehearsals, as the service runs it."""
    seconds = REHEARSAL_SHARE / FRAME_RATE

    def frame(index: int) -> float:
        nonlocal seconds
        view, passes = views[index : index + 1], rehearsal_passes(seconds) + 1
        seconds = timed(lambda: engine.infer(view), passes, timer)[-1]
        return seconds / THREAD_GAIN ** (engine.spec.threads.bit_length() - 1)

    return [cost for cost, _ in paced(frame, frames, FRAME_RATE, timer)]


def _ranked(engines: dict[EngineSpec, Engine], views: Pixels, timer: Timer) -> list[EngineSpec]:
    """They take turns, so that a noisy moment hits them all."""
    costs: dict[EngineSpec, list[float]] = {spec: [] for spec in engines}
    if len(engines) < 2:
        return list(engines)
    for _ in range(FINAL_ROUNDS):
        for spec, engine in engines.items():
            costs[spec] += _costs(engine, views, FRAMES_PER_ROUND, timer)
    return sorted(costs, key=lambda spec: statistics.median(costs[spec]))


def _probe(manifest: Manifest, engine: Engine, views: Pixels, expected: Outputs) -> str:
    if not manifest.trained:
        return ""
    return output_objection(manifest.outputs, engine.spec.precision, engine.infer(views), expected)
