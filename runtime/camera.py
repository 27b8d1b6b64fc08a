"""The camera and the vehicle that carries it.

Vehicle axes: x forward, y left, z up, from the ground under the camera.
Camera axes are OpenCV's: x right, y down, z forward, with pixel centres on whole numbers.
"""

import math
from collections.abc import Callable
from typing import Literal

import msgspec
import numpy as np

from .arrays import Floats
from .errors import SettingError, check_positive
from .lens import MAX_TERMS, Lens

VIEW_HEIGHT, VIEW_WIDTH = 48, 160
VIEW_SHAPE = (VIEW_HEIGHT, VIEW_WIDTH, 3)
MAX_PIXELS = 4096 * 3072
MAX_DELAY = 5.0  # s

SteeringMeasure = Literal["angle", "curvature", "yaw-rate"]

_LIMITS = ("max_lateral_acceleration", "max_lateral_jerk", "slowest_speed")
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

    def from_picture(self, width: int, height: int) -> Floats:
        """The matrix from a pixel of this region, shown at that size, to the frame's pixel."""
        across, down = self.width / width, self.height / height
        left, top = self.left + (across - 1) / 2, self.top + (down - 1) / 2
        return np.array([[across, 0, left], [0, down, top], [0, 0, 1]])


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
        if any(self.distortion[MAX_TERMS:]):
            raise SettingError(f"distortion may have at most {MAX_TERMS} terms that are not zero")
        roi = self.region_of_interest
        if not (
            0 <= roi.top < roi.bottom <= self.height and 0 <= roi.left < roi.right <= self.width
        ):
            raise SettingError(
                f"the region of interest (top, left, bottom, right) = {msgspec.structs.astuple(roi)}"
                f" must lie inside the {self.width}×{self.height} frame"
            )

    @property
    def whole_frame(self) -> Region:
        return Region(0, 0, self.height, self.width)

    def intrinsics(self) -> Floats:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def pixel_to_ray(self) -> Floats:
        """The matrix from an undistorted pixel (u, v, 1) to its direction in vehicle axes."""
        mounting = _turn(2, self.yaw) @ _turn(1, self.pitch) @ _turn(0, self.roll)
        return np.asarray(mounting @ _CAMERA_AXES @ np.linalg.inv(self.intrinsics()))

    def view_to_frame(self) -> Floats:
        """The matrix from a pixel of the model's 48×160 view to the frame's pixel."""
        return self.region_of_interest.from_picture(VIEW_WIDTH, VIEW_HEIGHT)

    def undistorted(self, pixels: Floats) -> Floats:
        """Where the frame's pixels […, 2] would lie through a pinhole."""
        return self._through(Lens(self.distortion).undistort, pixels)

    def distorted(self, pixels: Floats) -> Floats:
        """The reverse."""
        return self._through(Lens(self.distortion).distort, pixels)

    def _through(
        self, bend: Callable[[Floats, Floats], tuple[Floats, Floats]], pixels: Floats
    ) -> Floats:
        if not self.distortion:
            return pixels
        x, y = bend((pixels[..., 0] - self.cx) / self.fx, (pixels[..., 1] - self.cy) / self.fy)
        return np.stack([self.cx + self.fx * x, self.cy + self.fy * y], axis=-1)

    def project(self, ahead: Floats, left: Floats, to_frame: Floats | None = None) -> Floats:
        """The pixels [N,2] of the points on the road that lie before the camera.

        They are the frame's, or those of a picture whose own pixels `to_frame` maps to it.
        """
        ground = np.stack([ahead, left, np.full(len(ahead), -self.mount_height)])
        x, y, depth = np.linalg.inv(self.pixel_to_ray()) @ ground
        ideal = (np.stack([x, y]) / np.maximum(depth, 1e-9)).T[depth > 1e-9]
        pixels = self.distorted(ideal)
        return pixels if to_frame is None else (pixels - to_frame[:2, 2]) / to_frame.diagonal()[:2]

    def horizon(self) -> float:
        """Its row, straight ahead."""
        return self.cy - self.fy * math.tan(self.pitch)

    def horizon_share(self) -> float:
        """How far down the frame it lies, through the lens."""
        return float(self.distorted(np.array([self.cx, self.horizon()]))[1]) / self.height

    def differences(self, other: "Camera") -> list[str]:
        """The fields in which `other` is a different camera."""
        return [
            name for name in self.__struct_fields__ if getattr(self, name) != getattr(other, name)
        ]


class Vehicle(msgspec.Struct, frozen=True):
    wheelbase: float = 2.8
    steering_ratio: float = 14.8  # steering-wheel angle over road-wheel angle
    scale: float = 1.0  # of a road car and its road: every default length and speed follows it
    full_lock: float | None = None  # rad at the road wheels
    # Its own steering units per rad, 1/m or rad/s; negative if they count to the right.
    steering_gain: float | None = None
    steering_centre: float = 0.0  # in those units
    steering_measures: SteeringMeasure = "angle"  # of the road wheels
    steering_delay: float = 0.0  # s of dead time, from a command until the wheel begins to move
    steering_lag: float = 0.0  # s; the time constant with which it then follows
    # What its owner allows. None leaves it to the recorded driving.
    max_lateral_acceleration: float | None = None  # m/s²
    max_lateral_jerk: float | None = None  # m/s³
    slowest_speed: float | None = None  # m/s of a usable frame, if it is slow for its scale

    def __post_init__(self) -> None:
        check_positive(self, "wheelbase", "steering_ratio", "scale")
        check_positive(self, *(name for name in _LIMITS if getattr(self, name) is not None))
        for name in ("steering_delay", "steering_lag"):
            if not 0 <= (seconds := getattr(self, name)) <= MAX_DELAY:
                raise SettingError(f"{name} must be from 0 to {MAX_DELAY:g} s, not {seconds:g} s")
        if self.full_lock is not None and not 0 < self.full_lock < math.pi / 2:
            raise SettingError("full lock must lie between 0 and 90°")

    @property
    def body(self) -> "Vehicle":
        """Without its delay, lag and limits, on which neither training nor a client depends."""
        unlimited = dict.fromkeys(_LIMITS)
        return msgspec.structs.replace(self, steering_delay=0.0, steering_lag=0.0, **unlimited)

    @property
    def tightest_turn(self) -> float:
        """In 1/m, at full lock."""
        return math.inf if self.full_lock is None else math.tan(self.full_lock) / self.wheelbase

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
