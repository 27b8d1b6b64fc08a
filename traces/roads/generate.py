"""Rendering planned drives into traces."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ...runtime.arrays import Pixels
from ...runtime.camera import Camera, Vehicle, wide_camera
from ...runtime.errors import SettingError, TraceError
from ...runtime.progress import Progress, silent
from ...runtime.storage import check_replaceable, staged_folder, write_document
from ..jobs import Advance, run_jobs
from ..params import read_params
from ..trace import PARAMS_FILE
from ..writer import write_trace
from .plan import PLAN_FILE, DrivePlan, read_plan
from .world import World

DEFAULT_CAMERA = wide_camera(480)
MAX_DRIVES = 1000


def plan_drives(
    condition: str | Iterable[str],
    drives: int,
    *,
    seed: int = 0,
    length: float = 500.0,
    frame_rate: float = 30.0,
    road: str = "ordinary",
) -> list[DrivePlan]:
    """That many in one condition, or in each of several."""
    if not 0 < drives <= MAX_DRIVES:
        raise SettingError(f"Ask for 1 to {MAX_DRIVES} drives.")
    return [
        DrivePlan(
            condition=name,
            seed=seed,
            number=number,
            length=length,
            frame_rate=frame_rate,
            road=road,
        )
        for name in ([condition] if isinstance(condition, str) else dict.fromkeys(condition))
        for number in range(drives)
    ]


def generate(
    plans: Sequence[DrivePlan],
    out: str | Path,
    *,
    params: str | Path | None = None,
    progress: Progress = silent,
) -> list[Path]:
    """Write each drive into its own folder under `out`. One that is already there is kept.

    `params` is a params.xml for the camera and the vehicle.
    """
    out = Path(out)
    camera, vehicle = (DEFAULT_CAMERA, Vehicle()) if params is None else read_params(Path(params))
    missing = [
        plan for plan in plans if not _already_there(plan, (camera, vehicle), out / plan.name)
    ]

    def record(plan: DrivePlan, advance: Advance) -> None:
        world = World(plan, camera, scale=vehicle.scale)
        journey = world.journey

        def frames() -> Iterator[Pixels]:
            for pose in np.stack([journey.x, journey.y, journey.heading], axis=1).tolist():
                yield world.render(*pose)
                advance(plan.length / len(journey.times))

        with staged_folder(out / plan.name) as folder:
            write_trace(
                folder,
                camera,
                vehicle,
                journey.times,
                journey.speeds * vehicle.scale,
                journey.yaw_rates,
                frames(),
            )
            write_document(folder / PLAN_FILE, plan)

    metres = round(sum(plan.length for plan in missing))
    run_jobs(record, missing, "Generating metres of road", metres, progress)
    return [out / plan.name for plan in plans]


def _already_there(plan: DrivePlan, rig: tuple[Camera, Vehicle], folder: Path) -> bool:
    existing = read_plan(folder)
    if existing is None:
        check_replaceable(folder, ())
    elif existing != plan or read_params(folder / PARAMS_FILE) != rig:
        raise TraceError(
            f"{folder} holds a drive with another length, frame rate or params.xml, so it is left alone. "
            "Name a new folder with --out."
        )
    return existing is not None
