"""The camera of an imported log, and a region of interest for it."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import msgspec
import numpy as np

from ...runtime.camera import Camera, Region
from ...runtime.errors import SettingError
from ..params import read_params
from .options import Facts

# What the proposed region shows, for a road car.
NEAREST, FURTHEST = 3.2, 80.0  # m
HALF_ANGLE = math.radians(42)
MAX_WIDTH = 0.75  # of the frame; views from off the path need the rest
LOWEST_ROW = 0.85  # of the frame; below it there is often a bonnet
_MAX_FILE_BYTES = 1 << 20
_MATRIX_KEYS = ("camera_matrix", "cameramatrix", "k", "mtx")
_DISTORTION_KEYS = (
    "distortion_coefficients",
    "distcoeffs",
    "dist_coeffs",
    "dist_coeff",
    "d",
    "dist",
)


class Intrinsics(NamedTuple):
    width: int  # 0 if unknown
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()

    @classmethod
    def of(
        cls, width: int, height: int, matrix: Iterable[float], terms: Iterable[float], model: str
    ) -> "Intrinsics":
        if model not in ("", "plumb_bob", "rational_polynomial"):
            raise SettingError(
                f"The lens model {model[:40]!r} is not supported. Calibrate with OpenCV's usual or "
                "rational model, or import rectified images with --fov."
            )
        fx, _, cx, _, fy, cy, *_ = map(float, matrix)
        distortion = tuple(map(float, terms))
        return cls(int(width), int(height), fx, fy, cx, cy, distortion if any(distortion) else ())

    def at_size(self, width: int, height: int) -> "Intrinsics":
        zoom = width / (self.width or width)
        if (
            abs((self.height or height) * zoom - height) > 1
            or not 0.25 < self.cx * zoom / width < 0.75
        ):
            raise SettingError(
                f"The calibration is for another shape of frame than the log's {width}×{height}. "
                "Give this camera's own with --calibration, or give --fov."
            )
        cx, cy = (
            (centre + 0.5) * zoom - 0.5 if zoom != 1 else centre for centre in (self.cx, self.cy)
        )
        return Intrinsics(width, height, self.fx * zoom, self.fy * zoom, cx, cy, self.distortion)


def is_params(path: str | Path | None) -> bool:
    if path is None:
        return False
    with Path(path).open("rb") as file:
        return b"<property" in file.read(_MAX_FILE_BYTES).lower()


def read_calibration(path: Path) -> Intrinsics:
    """ROS's YAML, or OpenCV's YAML, XML or JSON."""
    problem = SettingError(
        f"{path} is not a calibration that can be read. Give a params.xml, or a file from ROS or "
        "OpenCV with camera_matrix and distortion_coefficients."
    )
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise problem
    text = path.read_text("utf-8-sig", "replace").lstrip()
    try:
        text = text if text.startswith(("%", "<", "{")) else f"%YAML:1.0\n{text}"
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        nodes = {key.lower(): storage.getNode(key) for key in storage.root().keys()}  # noqa: SIM118
        matrix, terms = (
            _numbers(next(nodes[key] for key in keys if key in nodes))
            for keys in (_MATRIX_KEYS, _DISTORTION_KEYS)
        )
        width, height = (
            int(nodes[key].real()) if key in nodes else 0 for key in ("image_width", "image_height")
        )
        model = nodes["distortion_model"].string() if "distortion_model" in nodes else ""
        fisheye = "fisheye_model" in nodes and nodes["fisheye_model"].real()
    except (cv2.error, SystemError, RuntimeError, RecursionError):
        raise problem from None
    if len(matrix) != 9 or not np.isfinite([*matrix, *terms]).all():
        raise problem
    return Intrinsics.of(width, height, matrix, terms, "fisheye" if fisheye else model)


def _numbers(node: Any) -> list[float]:
    if node.isMap():
        return _numbers(node.getNode("data"))
    if node.isSeq():
        return [number for index in range(node.size()) for number in _numbers(node.at(index))]
    return [node.real() if node.isReal() or node.isInt() else math.nan]


def camera_for(
    width: int, height: int, found: Intrinsics | None, facts: Facts, scale: float
) -> Camera | None:
    """None if `facts` lacks something. The user's options come first, then files, then the preset."""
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
        horizon = facts.need(
            "horizon", "SHARE: how far down the frame the horizon lies; 0.5 for a level camera"
        )
    if not (found or fov) or mounting["mount_height"] is None or (horizon is None and not rig):
        return None
    if fov is not None:
        if not fov < 170:
            raise SettingError("--fov must be under 170°.")
        focal = width / 2 / math.tan(math.radians(fov) / 2)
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
        region = propose_region(camera, scale)
        facts.assumed["--roi"] = " ".join(map(str, msgspec.structs.astuple(region)))
    return msgspec.structs.replace(camera, region_of_interest=region)


def propose_region(camera: Camera, scale: float) -> Region:
    (middle, top), (_, bottom) = camera.project(scale * np.array([FURTHEST, NEAREST]), np.zeros(2))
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
