"""The camera and the vehicle that carries it.

Vehicle axes: x forward, y left, z up, from the ground under the camera.
Camera axes are OpenCV's: x right, y down, z forward, with pixel centres on whole numbers.
"""

import math

import msgspec
import numpy as np

from .arrays import Floats
from .errors import SettingError, check_positive

VIEW_HEIGHT, VIEW_WIDTH = 48, 160
VIEW_SHAPE = (VIEW_HEIGHT, VIEW_WIDTH, 3)
MAX_PIXELS = 4096 * 3072

_CAMERA_AXES = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])


class Region(msgspec.Struct, frozen=True):
    """A rectangle of pixels; `bottom` and `right` lie just outside it."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def width(self) -> int:
        return self.right - self.left


class Camera(msgspec.Struct, frozen=True, kw_only=True):
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()  # OpenCV's order
    mount_height: float  # m above the road
    pitch: float = 0.0  # positive looks down
    roll: float = 0.0  # positive dips the camera's right side
    yaw: float = 0.0  # positive looks left
    region_of_interest: Region

    def __post_init__(self) -> None:
        check_positive(self, "fx", "fy", "mount_height")
        if self.width * self.height > MAX_PIXELS:
            raise SettingError(f"width × height may be at most {MAX_PIXELS:,} pixels")
        roi = self.region_of_interest
        if not (
            0 <= roi.top < roi.bottom <= self.height and 0 <= roi.left < roi.right <= self.width
        ):
            raise SettingError(
                f"the region of interest (top, left, bottom, right) = {msgspec.structs.astuple(roi)}"
                f" must lie inside the {self.width}×{self.height} frame"
            )

    def intrinsics(self) -> Floats:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def pixel_to_ray(self) -> Floats:
        """The matrix from a frame's pixel (u, v, 1) to its direction in vehicle axes."""
        mounting = _turn(2, self.yaw) @ _turn(1, self.pitch) @ _turn(0, self.roll)
        return np.asarray(mounting @ _CAMERA_AXES @ np.linalg.inv(self.intrinsics()))

    def view_to_frame(self) -> Floats:
        """The matrix from a pixel of the model's 48×160 view to the frame's pixel."""
        roi = self.region_of_interest
        across, down = roi.width / VIEW_WIDTH, roi.height / VIEW_HEIGHT
        return np.array(
            [
                [across, 0, roi.left + (across - 1) / 2],
                [0, down, roi.top + (down - 1) / 2],
                [0, 0, 1],
            ]
        )

    def ground_to_view(self) -> Floats:
        """The matrix from a point (ahead, left, 1) on the road to the view's pixel."""
        to_ray = self.pixel_to_ray() @ self.view_to_frame()
        return np.asarray(np.linalg.inv(to_ray) @ np.diag([1, 1, -self.mount_height]))

    def differences(self, other: "Camera") -> list[str]:
        """The fields in which `other` is a different camera."""
        return [
            name for name in self.__struct_fields__ if getattr(self, name) != getattr(other, name)
        ]


class Vehicle(msgspec.Struct, frozen=True):
    wheelbase: float = 2.8
    steering_ratio: float = 14.8  # steering-wheel angle over road-wheel angle

    def __post_init__(self) -> None:
        check_positive(self, "wheelbase", "steering_ratio")

    def road_wheel_angle(self, curvature: float) -> float:
        return math.atan(self.wheelbase * curvature)


def _turn(axis: int, angle: float) -> Floats:
    """A right-handed rotation about one axis."""
    first, second = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.eye(3)
    matrix[first, first] = matrix[second, second] = math.cos(angle)
    matrix[second, first] = math.sin(angle)
    matrix[first, second] = -math.sin(angle)
    return matrix


def wide_camera(width: int = 960) -> Camera:
    """A 16:10 camera with a 123° view, like the research cars' that VISTA's traces come from."""
    scale = width / 960
    height = round(600 * scale)
    return Camera(
        width=width,
        height=height,
        fx=262 * scale,
        fy=262 * scale,
        cx=width / 2,
        cy=height / 2,
        mount_height=1.75,
        pitch=0.087,
        region_of_interest=Region(*(round(edge * scale) for edge in (280, 240, 424, 720))),
    )
