"""From a log's own steering to curvature, and the vehicle that turns commands back into it."""

import math
from pathlib import Path
from typing import Literal, get_args

import msgspec
import numpy as np

from ...runtime.arrays import Floats
from ...runtime.camera import Vehicle
from ...runtime.errors import SettingError
from ...runtime.units import SteeringUnits, is_angle, steered_in, to_measured, to_yaw_rates
from ..params import read_params
from ..picture_motion.response import answered
from ..rigs import same_units
from .calibration import is_params
from .options import Facts

_SMALL_WHEELBASE = 1.5  # m; no road car's is shorter
_USUAL_LOCK = 25.0  # degrees
_STRAIGHTER_THAN = math.radians(70)  # at the road wheels


class Steering:
    def __init__(self, facts: Facts, *, logged: bool = True) -> None:
        """Whatever `facts` lacks is stood in for, until its `check` asks for it."""
        options = facts.options
        units = None
        positive: Literal["left", "right"] = "left"
        if logged or options.units:
            units = facts.need("units", f"{'|'.join(get_args(SteeringUnits))}: of the steering")
            positive = facts.need("positive", "left|right: where positive steering turns")
        self._units: SteeringUnits = units or "curvature"
        usual, calibration = Vehicle(), facts.options.calibration
        self.from_rig = is_params(calibration)
        if calibration and self.from_rig:
            usual = read_params(Path(calibration))[1]
            lock = usual.full_lock and round(math.degrees(usual.full_lock), 6)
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
            meaning = "DEGREES: the road wheels' angle at a steering of 1"
            lock = facts.want("full_lock", meaning, _USUAL_LOCK)
        else:
            lock = facts.get("full_lock")

        body = msgspec.structs.replace(
            usual,  # for its delay and its limits
            wheelbase=wheelbase,
            steering_ratio=ratio,
            scale=scale,
            full_lock=lock and math.radians(lock),
        )
        self.vehicle = steered_in(body, self._units, positive) if units else body
        if not (options.full_lock or options.steering_ratio) and same_units(usual, self.vehicle):
            self.vehicle = body  # with the centre and the gain that were measured for it
        if options.steering_centre is not None:
            self.vehicle = msgspec.structs.replace(
                self.vehicle, steering_centre=options.steering_centre
            )
        self.shift = -(options.steering_delay_ms or 0.0) / 1000  # s that the log is moved later
        if self.shift > 0:
            self.vehicle = msgspec.structs.replace(
                self.vehicle, steering_delay=self.shift, steering_lag=0.0
            )

        # What the picture may change, and by which option the user has settled the rest.
        self.unknown_lock = facts.is_open("full_lock")
        self.lock_is_travel = self._units == "normalised" and not options.full_lock
        self.guessed_wheelbase = is_angle(self._units) and not (options.wheelbase or self.from_rig)
        self.expected_delay = body.steering_delay + body.steering_lag
        self.given = {"delay": "--calibration"} if self.expected_delay else {}
        if options.steering_delay_ms is not None:
            self.expected_delay, self.given["delay"] = 0.0, "--steering-delay-ms"
        if options.steering_centre is not None:
            self.given["centre"] = "--steering-centre"
        if options.full_lock and self._units == "normalised":
            self.given["gain"] = "--full-lock"

    def as_answered(self, yaw_rates: Floats, steps: Floats) -> Floats:
        """After the delay that its params.xml states."""
        if not self.expected_delay:
            return yaw_rates
        return answered(yaw_rates, steps, self.expected_delay, self.vehicle.steering_lag)

    def yaw_rates(self, values: Floats, speeds: Floats) -> Floats:
        """In rad/s, positive left."""
        if is_angle(self._units):
            angles = to_measured(self.vehicle, values)
            if np.quantile(np.abs(angles), 0.95) > _STRAIGHTER_THAN:
                raise SettingError(
                    f"As {self._units}, this steering turns the wheels past 70°. Check --units."
                )
        return to_yaw_rates(self.vehicle, values, speeds)
