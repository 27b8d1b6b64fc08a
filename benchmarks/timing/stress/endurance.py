"""Many frames back to back, and many minutes at a camera's rate."""

import contextlib
import os
import time
from pathlib import Path

import msgspec

from ....client import connect
from ....client.wire import TRANSPORTS
from ....runtime.preprocess import preprocess
from ....runtime.progress import Progress, silent
from ....server.launch import Launched
from ..latency import changing_frames
from .watching import Watched, watch

_SAMPLES = 10
_SHARES = (8, 1, 1)  # of every ten frames, by transport


class Endurance(msgspec.Struct, frozen=True, kw_only=True):
    frames: int
    errors: int  # frames with no fresh command
    frames_per_second: float
    service_megabytes: list[float]  # resident, after each tenth of the frames
    client_megabytes: list[float]
    paced: Watched


def _megabytes(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return round(pages * os.sysconf("SC_PAGE_SIZE") / 1e6, 1)


def measure_endurance(
    service: Launched, frames: int, minutes: float, progress: Progress = silent
) -> Endurance:
    with contextlib.ExitStack() as stack:
        drivers = [
            stack.enter_context(connect(service.url, channels="rgb", transport=transport))
            for transport in TRANSPORTS
        ]
        rota = [
            driver for driver, share in zip(drivers, _SHARES, strict=True) for _ in range(share)
        ]
        camera = drivers[0].deployment.manifest.camera
        views = [preprocess(frame, camera, "rgb") for frame in changing_frames(camera, count=31)]
        errors, memory, started = 0, [], time.perf_counter()
        for tenth in range(_SAMPLES):
            for index in range(tenth * frames // _SAMPLES, (tenth + 1) * frames // _SAMPLES):
                command = rota[index % len(rota)].steer(views[index % len(views)], speed=10.0)
                errors += not command.fresh
                progress("Back to back", index + 1, frames)
            memory.append((_megabytes(service.process.pid), _megabytes(os.getpid())))
        seconds = time.perf_counter() - started
        paced = watch(drivers[0], minutes * 60, progress)
    return Endurance(
        frames=frames,
        errors=errors,
        frames_per_second=frames / seconds,
        service_megabytes=[sample[0] for sample in memory],
        client_megabytes=[sample[1] for sample in memory],
        paced=paced,
    )
