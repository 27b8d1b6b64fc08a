"""From a log's own steering to curvature, and the vehicle that turns commands back into it."""

import math
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np

from ...runtime.arrays import Floats
from ...runtime.camera import Vehicle
from ...runtime.errors import SettingError
from ...runtime.units import SteeringUnits, is_angle, steered_in, to_measured, to_yaw_rates
from ..params import read_params
from .calibration import is_params
from .options import Facts

_SMALL_WHEELBASE = 1.5  # m; no road car's is shorter
_STRAIGHTER_THAN = math.radians(70)  # at the road wheels


class Steering:
    def __init__(self, facts: Facts) -> None:
        """Whatever `facts` lacks is stood in for, until its `check` asks for it."""
        units = facts.need("units", f"{'|'.join(get_args(SteeringUnits))}: of the steering")
        self._units: SteeringUnits = units or "curvature"
        positive = facts.need("positive", "left|right: where positive steering turns")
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
        if is_angle(self._units):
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

        body = msgspec.structs.replace(
            usual,  # for its delay and its limits
            wheelbase=wheelbase,
            steering_ratio=ratio,
            scale=scale,
            full_lock=lock and math.radians(lock),
        )
        self.vehicle = steered_in(body, self._units, positive, centre=facts.options.steering_centre)

    def yaw_rates(self, values: Floats, speeds: Floats) -> Floats:
        """In rad/s, positive left."""
        if is_angle(self._units):
            angles = to_measured(self.vehicle, values)
            if np.quantile(np.abs(angles), 0.95) > _STRAIGHTER_THAN:
                raise SettingError(
                    f"As {self._units}, this steering turns the wheels past 70°. Check --units."
                )
        return to_yaw_rates(self.vehicle, values, speeds)
