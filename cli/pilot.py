"""steerline pilot"""

import contextlib
import signal
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from .console import errors
from .options import (
    AllowUntrained,
    EngineName,
    PrecisionName,
    Record,
    RecordMegabytes,
    TrustEngines,
    png_path,
)

if TYPE_CHECKING:
    from ..client.vehicle.cameras import FrameSource
    from ..runtime.driver import Driver

_SETTLING_FRAMES = 15  # for a camera's exposure


def pilot(
    target: Annotated[
        str, Argument(metavar="BUNDLE|URL", help="A bundle to run here, or a running service.")
    ],
    camera: Annotated[
        str, Option(metavar="SOURCE", help="/dev/video0, rtsp://HOST/PATH, or a video file.")
    ],
    speed_from: Annotated[
        str | None,
        Option(metavar="SOURCE", help="m/s: a constant, udp://127.0.0.1:PORT, or - for stdin."),
    ] = None,
    to: Annotated[str, Option(help="udp://HOST:PORT, or - for JSON lines on stdout.")] = "-",
    check: Annotated[
        bool, Option("--check", help="Do not steer: show the live view beside a training view.")
    ] = False,
    picture: Annotated[Path, Option(help="Where --check puts it.", callback=png_path)] = Path(
        "pilot-check.png"
    ),
    camera_option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="For FFmpeg, such as framerate=30.")
    ] = None,
    record: Record = None,
    record_megabytes: RecordMegabytes = 2000,
    engine: EngineName = None,
    precision: PrecisionName = None,
    trust_engines: TrustEngines = False,
    allow_untrained: AllowUntrained = False,
) -> None:
    """Steer from a camera. This is research software: use it with a safety driver."""
    from ..benchmarks.target import open_target
    from ..client import vehicle
    from ..client.recording import Recorder

    if speed_from is None and not check:
        raise BadParameter(
            "the limits need a speed. Give m/s, udp://127.0.0.1:PORT, or - for standard input.",
            param_hint="--speed-from",
        )
    if not all("=" in option for option in camera_option or ()):
        raise BadParameter("write it as NAME=VALUE.", param_hint="--camera-option")
    options = dict(option.split("=", 1) for option in camera_option or ())
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        driver = enter(
            open_target(
                target,
                engine=engine,
                precision=precision,
                trust_engines=trust_engines,
                allow_untrained=allow_untrained,
                in_process=True,
            )
        )
        opening = vehicle.open_camera(camera, driver.deployment.manifest.camera, options)
        if speed_from is None or check:
            _check(driver, target, enter(opening), picture)
            return
        outlet, speed = enter(vehicle.open_outlet(to)), enter(vehicle.open_speed(speed_from))
        recorder = enter(Recorder(record, record_megabytes)) if record else None
        frames, stopping = enter(opening), threading.Event()
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(stop, lambda *_: stopping.set())
        errors.print(f"Steering on {driver.deployment.engine}. Keep a safety driver at the wheel.")
        statuses = vehicle.steer_vehicle(
            driver, frames, speed, outlet, stopping=stopping.is_set, recorder=recorder
        )
        errors.print(
            "Stopped: " + ", ".join(f"{count:,} {name}" for name, count in statuses.items())
        )
    if frames.ended and frames.problem:
        from ..runtime.errors import SourceError

        raise SourceError(f"{camera} could not be read to its end: {frames.problem}.")


def _check(driver: "Driver", target: str, frames: "FrameSource", picture: Path) -> None:
    from ..client import RemoteDriver
    from ..client.vehicle.check import comparison
    from ..runtime import Bundle
    from ..runtime.preprocess import to_png
    from ..runtime.storage import staged_file

    taken = [frame for _ in range(_SETTLING_FRAMES) if (frame := frames.take(0.2))]
    if isinstance(driver, RemoteDriver):
        known = driver.training_view()
    else:
        known = Bundle.open(Path(target), allow_untrained=True).typical_view()
    with staged_file(picture) as partial:
        manifest = driver.deployment.manifest
        drawn = comparison(taken[-1].pixels, known, manifest.camera, manifest.vehicle.scale)
        partial.write_bytes(to_png(drawn))
    errors.print(
        f"Open {picture.resolve().as_uri()}\nThe two views should agree in horizon, lane width and "
        "colours, and on a straight the lane should lie alike against the blue guides."
    )
