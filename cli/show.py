"""steerline traces show"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from .console import errors, print_json, progress_bars, results
from .options import Json

if TYPE_CHECKING:
    from ..traces.picture_motion.check import MotionCheck


def show(
    folders: Annotated[list[Path], Argument(metavar="DIR", help="Traces, or folders of them.")],
    sheets: Annotated[Path, Option(metavar="DIR", help="Where each trace's picture goes.")] = Path(
        "sheets"
    ),
    as_json: Json = False,
) -> None:
    """Draw each trace, and check its steering against the motion of its picture."""
    from ..runtime.wording import counted
    from ..sim_bridge import Road
    from ..sim_bridge.contact_sheet import sheet_names, write_sheet
    from ..traces import find_traces
    from ..traces.picture_motion.check import check_motion
    from ..traces.video import check_video_whole

    shown, usable = [], 0
    traces = find_traces(folders)
    for trace, name in zip(traces, sheet_names(traces, folders), strict=True):
        check_video_whole(trace)
        with progress_bars() as progress:
            check, seen = check_motion(trace, progress)
        road = Road([trace])
        write_sheet(trace, seen, sheet := sheets / f"{name}.png")
        frames, drives = len(road.distances), len(road.stretches)
        usable += frames
        shown.append(
            {
                "trace": str(trace.folder),
                "frames": frames,
                "metres": road.length,
                "drives": drives,
                "check": check,
                "sheet": str(sheet),
            }
        )
        if not as_json:
            results.print(
                f"{trace.folder}: {frames:,} of {len(trace.motion.times):,} frames are usable, over "
                f"{road.length:,.0f} m in {counted(drives, 'unbroken drive')}. See {sheet}"
            )
            describe_check(check)
    if as_json:
        print_json({"frames": usable, "traces": shown})


def describe_check(check: "MotionCheck") -> None:
    for fault in check.faults:
        errors.print(f"  {fault}", style="yellow")
    if check.faults:
        results.print("  Import corrects all but the sign, unless an option says otherwise.")
    elif check.correlation is None:
        results.print(
            "  It is too short, straight, dark or featureless to check the steering against."
        )
    elif check.scale is None:
        results.print("  The steering has the right sign. The picture is too faint to tell more.")
    else:
        results.print(
            f"  The steering agrees with the picture (correlation {check.correlation:.2f})."
        )
    if check.horizon is not None:
        results.print(
            f"  The picture's motion puts the horizon at {check.horizon:.2f} of its height."
        )
