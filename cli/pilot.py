"""steerline pilot"""

import contextlib
import signal
import threading
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from .console import errors
from .options import EngineChoice, Record, RecordMegabytes, png_path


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
    *,
    options: EngineChoice,
) -> None:
    """Steer from a camera. This is research software: use it with a safety driver."""
    from ..client import vehicle
    from ..client.opening import open_driver
    from ..runtime.errors import SourceError

    if speed_from is None and not check:
        raise BadParameter(
            "the limits need a speed. Give m/s, udp://127.0.0.1:PORT, or - for standard input.",
            param_hint="--speed-from",
        )
    if not all("=" in option for option in camera_option or ()):
        raise BadParameter("write it as NAME=VALUE.", param_hint="--camera-option")
    for_ffmpeg = dict(option.split("=", 1) for option in camera_option or ())
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        driver = enter(open_driver(target, options))
        opening = vehicle.open_camera(camera, driver.deployment.manifest.camera, for_ffmpeg)
        if speed_from is None or check:
            vehicle.write_check(enter(opening), driver, picture)
            errors.print(
                f"Open {picture.resolve().as_uri()}\nThe two views should agree in horizon, lane width "
                "and colours, and on a straight the lane should lie alike against the blue guides."
            )
            return
        outlet, speed = enter(vehicle.open_outlet(to)), enter(vehicle.open_speed(speed_from))
        recorder = enter(vehicle.Recorder(record, record_megabytes)) if record else None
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
        raise SourceError(f"{camera} could not be read to its end: {frames.problem}.")
