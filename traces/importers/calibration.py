"""A lens, from a calibration file or a bag."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ...runtime.errors import SettingError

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
