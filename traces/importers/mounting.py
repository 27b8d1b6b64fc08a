"""The camera of an imported log, and a region of interest for it."""

import math
from pathlib import Path

import msgspec
import numpy as np

from ...runtime.camera import Camera, Region
from ...runtime.errors import SettingError
from ..params import read_params
from .calibration import Intrinsics, is_params, read_calibration
from .options import Facts

# What the proposed region shows, for a road car.
NEAREST, FURTHEST = 3.2, 80.0  # m
NEAREST_SMALL = 1.8  # m; a small car's bends are tighter for its size, and it has no bonnet
HALF_ANGLE = math.radians(42)
MAX_WIDTH = 0.75  # of the frame; views from off the path need the rest
LOWEST_ROW = 0.85  # of the frame; below it there is often a bonnet


def camera_for(width: int, height: int, found: Intrinsics | None, facts: Facts) -> Camera | None:
    """None if `facts` lacks something. The user's options come first, then files, then the preset.

    Where none of them gives a region, it is the whole frame until `with_region` chooses.
    """
    options, rig = facts.options, None
    if options.calibration and is_params(options.calibration):
        rig = read_params(Path(options.calibration))[0]
        found = Intrinsics(*(getattr(rig, name) for name in Intrinsics._fields))
    elif options.calibration:
        found = read_calibration(Path(options.calibration))
    fov = (
        None
        if found and not options.fov
        else facts.need("fov", "DEGREES: the camera's field of view, across; or --calibration FILE")
    )
    mounting = {
        name: getattr(rig, name) for name in ("mount_height", "pitch", "roll", "yaw") if rig
    }
    if options.camera_height or not rig:
        mounting["mount_height"] = facts.need("camera_height", "METRES: above the road")
    horizon = None
    if options.horizon is not None or not rig:
        meaning = "SHARE: how far down the frame the horizon lies; 0.5 for a level camera"
        horizon = facts.want("horizon", meaning, 0.5)
    if options.camera_yaw is not None:
        if not abs(options.camera_yaw) <= 45:
            raise SettingError("--camera-yaw is in degrees, from -45 to 45.")
        mounting["yaw"] = round(math.radians(options.camera_yaw), 6)
    if not (found or fov) or mounting["mount_height"] is None:
        return None
    if fov is not None:
        if not fov < 170:
            raise SettingError("--fov must be under 170°.")
        focal = _focal_length(width, fov)
        found = Intrinsics(width, height, focal, focal, width / 2, height / 2)
    assert found is not None
    camera = Camera(
        **found.at_size(width, height)._asdict(),
        **mounting,
        region_of_interest=Region(0, 0, height, width),
    )
    if horizon is not None:
        if not -1 <= horizon < 0.8:
            raise SettingError(
                "--horizon is a share of the frame's height, from -1 to 0.8: 0.5 is the middle."
            )
        row = camera.undistorted(np.array([camera.cx, horizon * height]))[1]
        camera = msgspec.structs.replace(
            camera, pitch=round(math.atan((camera.cy - row) / camera.fy), 6)
        )
    if options.roi:
        region = Region(*options.roi)
    elif rig:
        region = Region(
            *(
                round(edge * width / rig.width)
                for edge in msgspec.structs.astuple(rig.region_of_interest)
            )
        )
    else:
        return camera
    return msgspec.structs.replace(camera, region_of_interest=region)


def _focal_length(width: int, fov: float) -> float:
    return width / 2 / math.tan(math.radians(fov) / 2)


def with_field_of_view(camera: Camera, fov: float) -> Camera:
    """Its horizon stays on the same row."""
    focal = _focal_length(camera.width, fov)
    pitch = round(math.atan((camera.cy - camera.horizon()) / focal), 6)
    return msgspec.structs.replace(camera, fx=focal, fy=focal, pitch=pitch)


def with_region(camera: Camera, facts: Facts, scale: float) -> Camera:
    if facts.options.roi or is_params(facts.options.calibration):
        return camera
    region = propose_region(camera, scale)
    facts.assumed["--roi"] = " ".join(map(str, msgspec.structs.astuple(region)))
    return msgspec.structs.replace(camera, region_of_interest=region)


def propose_region(camera: Camera, scale: float) -> Region:
    nearest = NEAREST if scale >= 1 else NEAREST_SMALL
    (middle, top), (_, bottom) = camera.project(scale * np.array([FURTHEST, nearest]), np.zeros(2))
    top, bottom = max(0, round(top)), round(min(bottom, LOWEST_ROW * camera.height))
    if bottom - top < camera.height / 10:
        raise SettingError(
            "This camera would see almost none of the road. Check --camera-height, --horizon and --scale."
        )
    half = min(
        camera.fx * math.tan(HALF_ANGLE),
        MAX_WIDTH * camera.width / 2,
        middle,
        camera.width - middle,
    )
    return Region(top, round(middle - half), bottom, round(middle + half))
