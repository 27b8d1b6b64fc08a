"""Frame in to command out, paced as a camera would."""

import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Iterator

import cv2
import msgspec
import numpy as np

from ...runtime.arrays import Pixels
from ...runtime.camera import MAX_PIXELS, Camera
from ...runtime.command import Command
from ...runtime.driver import Driver, Measured
from ...runtime.errors import ServiceError, SettingError
from ...runtime.hardware import Hardware, this_machine
from ...runtime.pacing import FRAME_RATE, WALL_TIMER, Timer, paced
from ...runtime.progress import Progress, silent

WARM_UP_FRAMES = 15
FRAME_WIDTH = 960
DISTINCT_FRAMES = 30
MAX_FRAMES = 1_000_000


class LatencyResult(Measured, frozen=True, kw_only=True):
    transport: str
    frames: int
    rate_hz: float
    frame_size: tuple[int, int]  # width, height
    p50_ms: float
    p99_ms: float
    max_ms: float
    missed_deadlines: int  # answers that took longer than one frame
    stages_p50_ms: dict[str, float]
    statuses: dict[str, int]
    hardware: Hardware  # the client's


def measure_latency(
    driver: Driver,
    *,
    frames: int = 300,
    rate: float = FRAME_RATE,
    width: int = FRAME_WIDTH,
    timer: Timer = WALL_TIMER,
    progress: Progress = silent,
) -> LatencyResult:
    check_timing(frames, rate)
    pictures = changing_frames(driver.deployment.manifest.camera, width)
    stages: defaultdict[str, list[float]] = defaultdict(list)
    statuses, seconds = Counter[str](), []
    answers = steer_paced(driver, WARM_UP_FRAMES + frames, pictures, rate, timer, random.Random(0))
    for index, (command, latency) in enumerate(answers):
        if "inference" not in driver.stage_seconds:  # a quick failure is not a quick answer
            raise ServiceError(f"The benchmark stopped at frame {index}. {command.reason}")
        if index >= WARM_UP_FRAMES:
            seconds.append(latency)
            statuses[command.status.value] += 1
            for stage, spent in driver.stage_seconds.items():
                stages[stage].append(spent)
            progress("Timing", len(seconds), frames)
    milliseconds = 1000 * np.array(seconds)
    return LatencyResult(
        **msgspec.structs.asdict(Measured.of(driver.deployment)),
        transport=getattr(driver, "transport", "none"),
        frames=frames,
        rate_hz=rate,
        frame_size=(pictures[0].shape[1], pictures[0].shape[0]),
        p50_ms=float(np.percentile(milliseconds, 50)),
        p99_ms=float(np.percentile(milliseconds, 99)),
        max_ms=float(milliseconds.max()),
        missed_deadlines=int(np.sum(milliseconds > 1000 / rate)),
        stages_p50_ms={stage: 1000 * float(np.median(spent)) for stage, spent in stages.items()},
        statuses=dict(statuses),
        hardware=this_machine(),
    )


def steer_paced(
    driver: Driver,
    frames: int,
    pictures: list[Pixels] | None = None,
    rate: float = FRAME_RATE,
    timer: Timer = WALL_TIMER,
    unsteady: random.Random | None = None,
) -> Iterator[tuple[Command, float]]:
    """Each frame's command, and the seconds that it took."""
    endless = itertools.cycle(pictures or changing_frames(driver.deployment.manifest.camera))
    return paced(lambda _: driver.steer(next(endless), speed=10.0), frames, rate, timer, unsteady)


def check_timing(frames: int, rate: float) -> None:
    if not (0 < frames <= MAX_FRAMES and 1 <= rate <= 10_000):
        raise SettingError(f"Time 1 to {MAX_FRAMES:,} frames, at 1 to 10,000 Hz.")


def changing_frames(
    camera: Camera, width: int | None = None, count: int = DISTINCT_FRAMES
) -> list[Pixels]:
    """Different frames of the camera's shape, so that no cache can have seen the next one."""
    width = camera.width if width is None else width
    height = round(width * camera.height / camera.width)
    if not (height > 0 and width * height <= MAX_PIXELS):
        raise SettingError(f"--width must be above zero, and give at most {MAX_PIXELS:,} pixels.")
    coarse = np.random.default_rng(0).integers(0, 256, (count, 30, 48, 3), np.uint8)
    return [cv2.resize(picture, (width, height)) for picture in coarse]
