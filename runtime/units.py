"""Between curvature and a vehicle's own steering, for import, wrapped networks and commands alike."""

import math
from collections.abc import Callable
from typing import Any, Literal

import msgspec
import numpy as np

from .arrays import Floats
from .camera import Vehicle

# Those that give a curvature without the speed.
PathUnits = Literal[
    "curvature", "road-wheel-rad", "road-wheel-deg", "steering-wheel-rad", "steering-wheel-deg"
]
SteeringUnits = Literal[PathUnits, "yaw-rate", "yaw-rate-deg", "normalised"]
_LARGEST_ANGLE = 1.5  # rad; short of a right angle, past which the tangent would change sign


def is_angle(units: SteeringUnits) -> bool:
    return "wheel" in units or units == "normalised"


def steered_in(
    vehicle: Vehicle,
    units: SteeringUnits,
    positive: Literal["left", "right"],
    *,
    full_scale: float = 1.0,
    centre: float = 0.0,
) -> Vehicle:
    """That vehicle, where a steering of 1 is `full_scale` of those units, or else its full lock."""
    gain = 1.0
    if units == "normalised":
        assert vehicle.full_lock is not None
        gain = math.degrees(1) / round(math.degrees(vehicle.full_lock), 9)
    if units.endswith("deg"):
        gain = math.degrees(1)
    if units.startswith("steering-wheel"):
        gain *= vehicle.steering_ratio
    return msgspec.structs.replace(
        vehicle,
        steering_gain=(gain if positive == "left" else -gain) / full_scale,
        steering_centre=centre,
        steering_measures="angle" if is_angle(units) else units.removesuffix("-deg"),
    )


def to_steering(vehicle: Vehicle, curvature: float, speed: float | None) -> float | None:
    """None for a yaw rate at an unknown speed."""
    if vehicle.steering_measures == "angle":
        measured = vehicle.road_wheel_angle(curvature)
    elif vehicle.steering_measures == "curvature":
        measured = curvature
    elif speed is None or not math.isfinite(speed):
        return None
    else:
        measured = curvature * speed
    return measured * _gain(vehicle) + _centre(vehicle)


def to_measured(vehicle: Vehicle, steering: Any) -> Any:
    """An array or a tensor of what the steering measures: in rad, 1/m or rad/s, positive left."""
    return (steering - _centre(vehicle)) / _gain(vehicle)


def to_curvatures(vehicle: Vehicle, steering: Any, tan: Callable[[Any], Any] = np.tan) -> Any:
    """For steering in `PathUnits`. A tensor needs its own library's `tan`."""
    measured = to_measured(vehicle, steering)
    if vehicle.steering_measures == "curvature":
        return measured
    return tan(measured.clip(-_LARGEST_ANGLE, _LARGEST_ANGLE)) / vehicle.wheelbase


def to_yaw_rates(vehicle: Vehicle, steering: Floats, speeds: Floats) -> Floats:
    if vehicle.steering_measures == "yaw-rate":
        return np.asarray(to_measured(vehicle, steering))
    return np.asarray(to_curvatures(vehicle, steering) * speeds)


def _gain(vehicle: Vehicle) -> float:
    """A vehicle that names no units of its own is steered by its steering wheel's angle."""
    return vehicle.steering_gain or vehicle.steering_ratio


def _centre(vehicle: Vehicle) -> float:
    return vehicle.steering_centre if vehicle.steering_gain else 0.0
