"""One bundle behind every stack. They take turns, so that a noisy moment hits them all."""

import contextlib
import functools
import random
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from ...client import connect
from ...runtime.arrays import Pixels
from ...runtime.bundle import Bundle
from ...runtime.driver import Driver, Measured
from ...runtime.engines import ENGINES
from ...runtime.errors import ServiceError
from ...runtime.hardware import Hardware, this_machine
from ...runtime.options import USUAL_OPTIONS, EngineOptions
from ...runtime.pacing import FRAME_RATE, WALL_TIMER, Timer, paced, timed
from ...runtime.parity import MAX_LARGEST_SHARE
from ...runtime.preprocess import preprocess
from ...runtime.progress import Progress, silent
from ...server import ServiceSettings, launched
from ..target import PATIENCE
from ..timing.latency import WARM_UP_FRAMES, changing_frames, check_timing
from . import rivals
from .rivals import process_tree

OURS, REST, GRPC, COLD, ENGINE = "steerline", "rest", "grpc", "no-warm-up", "engine"
TITLES = {
    OURS: "Steerline",
    REST: "Steerline over REST",
    GRPC: "Steerline over gRPC",
    COLD: "Steerline, no warm-up",
    **rivals.TITLES,
    ENGINE: "the bare engine, paced",
}
FRAMES_PER_TURN = 50
_CHECKED_PROBES = 8
_BACK_TO_BACK = 20


class RaceSettings(msgspec.Struct, frozen=True, kw_only=True):
    peers: bool = True  # if not, only Steerline's fastest transport and the bare engine
    peer_python: str = sys.executable
    only: tuple[str, ...] = ()  # of the other stacks, by name; by default all
    frames: int = 300  # for each stack
    rate: float = FRAME_RATE
    frame_width: int = 960
    options: EngineOptions = USUAL_OPTIONS

    def includes(self, stack: str) -> bool:
        return stack in self.only if self.only else self.peers or stack == ENGINE


class Timing(msgspec.Struct, frozen=True, kw_only=True):
    """CPU use is in cores. The bare engine has no service, and starts from the cropped view."""

    precision: str
    p50_ms: float
    p99_ms: float
    client_cpu: float
    service_cpu: float | None
    idle_cpu: float | None  # the service's, while other stacks were timed
    memory_mb: float | None  # the service's proportional set size


class Comparison(Measured, frozen=True, kw_only=True):
    p50_ms: float
    p99_ms: float
    cropping_ms: float  # of that p50
    floor_ms: float  # the bare engine, back to back
    stacks: dict[str, Timing]
    speed_ups: dict[str, float]
    frames: int
    rate_hz: float
    frame_size: tuple[int, int]
    hardware: Hardware


@dataclass
class _Stack:
    call: Callable[[Pixels], object]
    precision: str
    pid: int | None = None
    seconds: list[float] = field(default_factory=list)
    wall: float = 0.0
    client_cpu: float = 0.0
    service_cpu: float = 0.0


def compare(
    folder: str | Path,
    settings: RaceSettings,
    progress: Progress = silent,
    timer: Timer = WALL_TIMER,
) -> Comparison:
    check_timing(settings.frames, settings.rate)
    bundle = Bundle.open(folder, msgspec.structs.replace(settings.options, allow_untrained=True))
    camera = bundle.manifest.camera
    pictures = changing_frames(camera, settings.frame_width)
    cropping: list[float] = []
    with contextlib.ExitStack() as running:
        stacks, driver = _our_stacks(bundle, settings, running, cropping)
        spec = driver.deployment.engine
        installed = rivals.installed_rivals(settings.peer_python) if settings.peers else []
        for name in filter(settings.includes, installed):
            rival = running.enter_context(
                rivals.started_rival(name, bundle, spec, settings.peer_python)
            )
            _check_answers(name, rival, bundle)
            stacks[name] = _Stack(
                functools.partial(_crop_and_ask, rival, bundle), rival.precision, rival.pid
            )
        engine, view = ENGINES[spec.name].open(bundle, spec), bundle.typical_view()[None]
        if settings.includes(ENGINE):
            stacks[ENGINE] = _Stack(lambda _: engine.infer(view), spec.precision)
        floor = np.median(timed(lambda: engine.infer(view), _BACK_TO_BACK, timer))
        timings = _race(stacks, pictures, settings, progress, timer, f"Timing {folder}")
    return Comparison(
        **msgspec.structs.asdict(Measured.of(driver.deployment)),
        p50_ms=timings[OURS].p50_ms,
        p99_ms=timings[OURS].p99_ms,
        cropping_ms=1000 * float(np.median(cropping)),
        floor_ms=1000 * float(floor),
        stacks=timings,
        speed_ups=speed_ups(timings),
        frames=settings.frames,
        rate_hz=settings.rate,
        frame_size=(pictures[0].shape[1], pictures[0].shape[0]),
        hardware=this_machine(),
    )


def speed_ups(timings: dict[str, Timing]) -> dict[str, float]:
    """How many times quicker Steerline is. Empty where no peer ran."""
    if rivals.USUAL not in timings:
        return {}
    ours, usual = timings[OURS], timings[rivals.USUAL]
    best_peer = min(timings[name].p50_ms for name in rivals.TITLES if name in timings)
    ratios = {
        "usual_p50": usual.p50_ms / ours.p50_ms,
        "usual_p99": usual.p99_ms / ours.p99_ms,
        "best_peer_p50": best_peer / ours.p50_ms,
    }
    ratios |= {
        f"{name}_p50": usual.p50_ms / timings[name].p50_ms
        for name in (REST, GRPC)
        if name in timings
    }
    if COLD in timings:
        ratios["warm_up_p99"] = timings[COLD].p99_ms / ours.p99_ms
    return ratios


def _our_stacks(
    bundle: Bundle, settings: RaceSettings, running: contextlib.ExitStack, cropping: list[float]
) -> tuple[dict[str, _Stack], Driver]:
    def steer(driver: Driver, frame: Pixels) -> None:
        if not (command := driver.steer(frame, speed=10.0)).fresh:  # a quick failure is no answer
            raise ServiceError(f"The benchmark stopped: {command.reason}")
        cropping.append(driver.stage_seconds["preprocess"])

    others = ((REST, True, REST), (GRPC, True, GRPC), (COLD, False, None))
    ways = [(OURS, True, None), *(way for way in others if settings.includes(way[0]))]
    services, stacks = {}, {}
    for name, warm_up, transport in ways:
        if warm_up not in services:
            service = ServiceSettings(
                bundle=str(bundle.folder), port=0, options=bundle.options, warm_up=warm_up
            )
            services[warm_up] = running.enter_context(launched(service))
        driver = connect(
            services[warm_up].url, channels="rgb", deadline=PATIENCE, transport=transport
        )
        running.enter_context(driver)
        stacks[name] = _Stack(
            functools.partial(steer, driver),
            driver.deployment.engine.precision,
            services[warm_up].process.pid,
        )
    return stacks, driver


def _crop_and_ask(rival: rivals.Rival, bundle: Bundle, frame: Pixels) -> float:
    return rival.ask(preprocess(frame, bundle.manifest.camera, "rgb"))


def _check_answers(name: str, rival: rivals.Rival, bundle: Bundle) -> None:
    views, outputs = bundle.probes()
    expected = outputs["curvature"]
    answers = np.array([rival.ask(view) for view in views[:_CHECKED_PROBES]])
    error = np.abs(answers - expected[:_CHECKED_PROBES]).max()
    if bundle.manifest.trained and not error <= MAX_LARGEST_SHARE * expected.std():
        raise ServiceError(f"{TITLES[name]} is {error:.2g} 1/m off on the probes. Reinstall it.")


def _cpu_seconds(pid: int | None) -> float:
    return float(sum(sum(each.cpu_times()[:2]) for each in process_tree(pid))) if pid else 0.0


def _race(
    stacks: dict[str, _Stack],
    pictures: list[Pixels],
    settings: RaceSettings,
    progress: Progress,
    timer: Timer,
    task: str,
) -> dict[str, Timing]:
    started, before = timer.now(), {each.pid: _cpu_seconds(each.pid) for each in stacks.values()}
    for first in range(0, settings.frames, FRAMES_PER_TURN):
        order = list(stacks.values())
        random.Random(first).shuffle(order)
        for stack in order:
            count = min(FRAMES_PER_TURN, settings.frames - first)
            _turn(stack, pictures, count, settings.rate, first, timer)
            done = sum(len(each.seconds) for each in order)
            progress(task, done, settings.frames * len(order))

    def timing(stack: _Stack) -> Timing:
        sharing = [each for each in stacks.values() if each.pid == stack.pid]
        idle = _cpu_seconds(stack.pid) - before[stack.pid] - sum(s.service_cpu for s in sharing)
        rested = timer.now() - started - sum(each.wall for each in sharing)
        memory = (
            sum(each.memory_full_info().pss for each in process_tree(stack.pid)) if stack.pid else 0
        )
        p50, p99 = (1000 * np.percentile(stack.seconds, (50, 99))).tolist()
        return Timing(
            precision=stack.precision,
            p50_ms=p50,
            p99_ms=p99,
            client_cpu=stack.client_cpu / stack.wall,
            service_cpu=stack.service_cpu / stack.wall if stack.pid else None,
            idle_cpu=max(idle, 0.0) / rested if stack.pid else None,
            memory_mb=memory / 1e6 if stack.pid else None,
        )

    return {name: timing(stack) for name, stack in stacks.items()}


def _turn(
    stack: _Stack, pictures: list[Pixels], count: int, rate: float, seed: int, timer: Timer
) -> None:
    """Every stack gets the same frames at the same moments, after some that are not timed."""
    with contextlib.suppress(ServiceError):  # a peer may have closed its idle connection
        stack.call(pictures[-1])
    service, wall, client = _cpu_seconds(stack.pid), timer.now(), time.process_time()
    answers = paced(
        lambda index: stack.call(pictures[index % len(pictures)]),
        WARM_UP_FRAMES + count,
        rate,
        timer,
        random.Random(seed),
    )
    stack.seconds += [seconds for _, seconds in answers][WARM_UP_FRAMES:]
    stack.client_cpu += time.process_time() - client
    stack.wall += timer.now() - wall
    timer.sleep(3 / rate)  # what a service does while it waits for more is its own cost too
    stack.service_cpu += _cpu_seconds(stack.pid) - service
