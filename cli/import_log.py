"""steerline traces import"""

import functools
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from .console import print_json, progress_bars
from .import_summary import describe_import
from .options import Json

_motion = functools.partial(Option, rich_help_panel="Steering, speed and time")
_vehicle = functools.partial(Option, rich_help_panel="The vehicle")
_camera = functools.partial(Option, rich_help_panel="The camera")
_where = functools.partial(Option, rich_help_panel="Where things are in the log")
_Column = Annotated[str | None, _where(metavar="NAME|N", help="By default found by its name.")]
_Topic = Annotated[str | None, _where(help="Needed where a bag has several.")]


def import_log(
    context: Context,
    source: Annotated[
        Path, Argument(help="A bag, a tub, a simulator's log, a video, or images with a CSV.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The new trace.")],
    units: Annotated[
        str | None,
        _motion(
            help="curvature, yaw-rate, yaw-rate-deg, road-wheel-rad, road-wheel-deg, "
            "steering-wheel-rad, steering-wheel-deg or normalised (-1 to 1)."
        ),
    ] = None,
    positive: Annotated[str | None, _motion(metavar="left|right", help="Where it turns.")] = None,
    steering_centre: Annotated[float | None, _motion(help="The value for straight ahead.")] = None,
    speed: Annotated[float | None, _motion(help="In m/s, in place of the log's.")] = None,
    speed_units: Annotated[str | None, _motion(metavar="m/s|km/h|mph")] = None,
    rate: Annotated[
        float | None, _motion(help="Frames a second, in place of the log's times.")
    ] = None,
    time_units: Annotated[str | None, _motion(metavar="s|ms|us|ns")] = None,
    steering_delay_ms: Annotated[
        float | None,
        _motion(help="How late the steering is: -200 if the car turns 200 ms after it."),
    ] = None,
    as_logged: Annotated[
        bool, _motion("--as-logged", help="Measure nothing from the picture.")
    ] = False,
    force: Annotated[
        bool, _motion("--force", help="Keep a sign that the picture contradicts.")
    ] = False,
    wheelbase: Annotated[float | None, _vehicle(help="In metres.")] = None,
    steering_ratio: Annotated[float | None, _vehicle(help="Steering wheel to road wheels.")] = None,
    full_lock: Annotated[float | None, _vehicle(help="In degrees, at the road wheels.")] = None,
    scale: Annotated[float | None, _vehicle(help="0.1 for a 1:10 car.")] = None,
    calibration: Annotated[
        Path | None, _camera(metavar="FILE", help="A params.xml, or ROS's or OpenCV's file.")
    ] = None,
    fov: Annotated[float | None, _camera(help="Degrees across, in place of a calibration.")] = None,
    camera_height: Annotated[float | None, _camera(help="Metres above the road.")] = None,
    horizon: Annotated[
        float | None, _camera(help="How far down the frame it lies; 0.5 is the middle.")
    ] = None,
    camera_yaw: Annotated[float | None, _camera(help="Degrees that it looks to the left.")] = None,
    roi: Annotated[
        tuple[int, int, int, int] | None,
        _camera(metavar="TOP LEFT BOTTOM RIGHT", help="The model's region."),
    ] = None,
    csv: Annotated[
        Path | None, _where(metavar="FILE", help="By default the one beside it.")
    ] = None,
    video_start: Annotated[
        float | None, _where(help="Its first frame's time in the table.")
    ] = None,
    time_column: _Column = None,
    image_column: _Column = None,
    steering_column: _Column = None,
    speed_column: _Column = None,
    image_topic: _Topic = None,
    steering_topic: _Topic = None,
    speed_topic: _Topic = None,
    first_frame: Annotated[
        int | None, _where(metavar="N", help="The table's number for the first frame or image.")
    ] = None,
    camera_name: Annotated[
        str | None, _where(metavar="NAME", help="Where a table lists several cameras.")
    ] = None,
    channels: Annotated[
        str | None, _camera(metavar="rgb|bgr", help="Of a bag's 8UC3 images; by default bgr.")
    ] = None,
    bit_depth: Annotated[
        int | None, _camera(metavar="BITS", help="How many of a 16-bit picture's are in use.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Turn a driving log into a trace. It measures the car from the picture, and asks for the rest."""
    from ..traces import importers

    given = {name: context.params[name] for name in importers.ImportOptions.__struct_fields__}
    given |= {
        name: given[name].lower()
        for name in ("units", "positive", "speed_units", "time_units", "channels")
        if given[name]
    }
    options = importers.ImportOptions(**given)
    with progress_bars() as progress:
        result = importers.import_log(source, out, options, progress)
    if as_json:
        print_json(result)
        return
    describe_import(result, out)
