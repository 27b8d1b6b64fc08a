"""From a log's own steering to curvature, and the vehicle that turns commands back into it."""

import math
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np

from ...runtime.arrays import Floats
from ...runtime.camera import Vehicle
from ...runtime.errors import SettingError
from ..params import read_params
from .calibration import is_params
from .options import Facts, SteeringUnits

_SMALL_WHEELBASE = 1.5  # m; no road car's is shorter
_STRAIGHTER_THAN = math.radians(70)  # at the road wheels


class Steering:
    def __init__(self, facts: Facts) -> None:
        """Whatever `facts` lacks is stood in for, until its `check` asks for it."""
        units = facts.need("units", f"{'|'.join(get_args(SteeringUnits))}: of the steering")
        self._units = units or "curvature"
        self._sign = (
            -1.0
            if facts.need("positive", "left|right: where positive steering turns") == "right"
            else 1.0
        )
        by_angle = "wheel" in self._units or self._units == "normalised"
        usual, calibration = Vehicle(), facts.options.calibration
        if calibration and is_params(calibration):
            usual = read_params(Path(calibration))[1]
            lock = usual.full_lock and math.degrees(usual.full_lock)
            facts.preset = msgspec.structs.replace(
                facts.preset,
                wheelbase=usual.wheelbase,
                steering_ratio=usual.steering_ratio,
                scale=usual.scale,
                full_lock=lock or facts.preset.full_lock,
            )

        given = facts.options.wheelbase or usual.wheelbase
        scale = facts.get(
            "scale", round(given / usual.wheelbase, 2) if given < _SMALL_WHEELBASE else 1.0
        )
        if by_angle:
            wheelbase = facts.need("wheelbase", "METRES") or 1.0
        else:
            wheelbase = facts.get("wheelbase", round(usual.wheelbase * scale, 3))
        if "steering-wheel" in self._units:
            ratio = (
                facts.need("steering_ratio", "N: steering-wheel angle over road-wheel angle") or 1.0
            )
        else:
            ratio = facts.get("steering_ratio", usual.steering_ratio)
        if self._units == "normalised":
            lock = (
                facts.need("full_lock", "DEGREES: the road wheels' angle at a steering of 1") or 1.0
            )
        else:
            lock = facts.get("full_lock")

        gain, self._centre = None, facts.options.steering_centre
        if by_angle:
            per_radian = math.degrees(1) if self._units.endswith("deg") else 1.0
            per_radian *= ratio if "steering-wheel" in self._units else 1.0
            gain = self._sign * (
                math.degrees(1) / lock if self._units == "normalised" else per_radian
            )
        self.vehicle = Vehicle(
            wheelbase, ratio, scale, lock and math.radians(lock), gain, self._centre * by_angle
        )

    def yaw_rates(self, values: Floats, speeds: Floats) -> Floats:
        """In rad/s, positive left."""
        values = values - self._centre
        if self.vehicle.steering_gain is not None:
            angles = values / self.vehicle.steering_gain
            if np.quantile(np.abs(angles), 0.95) > _STRAIGHTER_THAN:
                raise SettingError(
                    f"As {self._units}, this steering turns the wheels past 70°. Check --units."
                )
            return np.asarray(
                np.tan(angles.clip(-_STRAIGHTER_THAN, _STRAIGHTER_THAN))
                / self.vehicle.wheelbase
                * speeds
            )
        if self._units == "curvature":
            return self._sign * values * speeds
        return self._sign * (np.radians(values) if self._units.endswith("deg") else values)
