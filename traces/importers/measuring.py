"""Measuring the car from its picture, and choosing what to believe where that and the log differ."""

import dataclasses
import math
from pathlib import Path

import msgspec
import numpy as np

from ...runtime.arrays import Floats, Pixels
from ...runtime.camera import Camera, Vehicle
from ...runtime.errors import TraceError
from ...runtime.progress import Progress
from ..picture_motion import aim as aiming
from ..picture_motion.check import MotionCheck, judge
from ..picture_motion.estimates import UNKNOWN, Estimate
from ..picture_motion.field_of_view import PI_CAMERA, find_field_of_view, is_pi_camera
from ..picture_motion.ground import see_speed
from ..picture_motion.overlay import find_overlay
from ..picture_motion.turning import SeenTurning, see_turning
from ..trace import MIN_SPEED, Motion, Trace
from .findings import Finding, finding, weigh
from .log import Log
from .mounting import with_field_of_view
from .options import Facts
from .speeds import filled, usual_speed
from .steering import Steering
from .steering_fit import Source, fit_steering, fit_timing, timing_of_commands, with_picture

_SPEED_TOLERANCE = 0.15  # a share; it rests on a height and a lens that are seldom better known
_ALL_BUT = 0.9  # of a log; a picture that stands for so long is no witness to a stop
_LONGEST_BLINDNESS = 0.25  # s on either side of a frame, in a video alone


@dataclasses.dataclass
class Measurement:
    """It begins as the log and the options have it, and each step corrects what the picture shows."""

    log: Log
    facts: Facts
    steering: Steering
    camera: Camera
    times: Floats
    speeds: Floats
    vehicle: Vehicle = dataclasses.field(init=False)
    yaw_rates: Floats = dataclasses.field(init=False)
    turning: Source = "log"
    check: MotionCheck = dataclasses.field(default_factory=MotionCheck)
    findings: dict[str, Finding] = dataclasses.field(default_factory=dict)

    def measure(self, folder: Path, source: Path, progress: Progress) -> None:
        """`folder` holds the trace's video."""
        self.vehicle, count = self.steering.vehicle, len(self.times)
        if self.facts.options.as_logged:
            self.yaw_rates = self.steering.yaw_rates(self._logged_steering(), self.speeds)
            return
        usable = self.speeds > MIN_SPEED * self.vehicle.scale
        motion = Motion(np.arange(count), self.times, self.speeds, np.zeros(count), usable)
        trace = Trace(folder, self.camera, self.vehicle, motion, "")
        overlay = find_overlay(trace)
        aim = aiming.find_aim(trace, overlay, progress)
        aimed = dataclasses.replace(trace, camera=aiming.aimed(self.camera, aim))
        if "--fov" in self.facts.assumed and self._take_field_of_view(aimed, overlay):
            trace = dataclasses.replace(trace, camera=self.camera)
            aim = aiming.find_aim(trace, overlay, progress)
        trace = dataclasses.replace(trace, camera=aiming.aimed(self.camera, aim))
        self._take_aim(aim, trace.camera)
        seen = see_turning(trace, overlay, progress)
        if self.log.speed is None:
            self._take_stops(seen)
            seen = seen.while_moving(self.speeds > 0)
            if self.findings["horizon"].outcome != "overruled":
                trace = dataclasses.replace(trace, camera=self.camera)
            self._take_speed(trace, seen, source, progress)
            seen = seen.while_moving(self.speeds > 0)
        if self.log.steering is None:
            self._take_turning_alone(seen, source)
        else:
            self._take_turning(self._logged_steering(), seen, source)
        horizon = self.findings["horizon"]
        if horizon.outcome != "unclear":
            self.check = msgspec.structs.replace(self.check, horizon=horizon.value)

    def _logged_steering(self) -> Floats:
        assert self.log.steering is not None
        return self.log.steering.at(self.times - self.steering.shift)

    def _take_field_of_view(self, trace: Trace, overlay: Pixels | None) -> bool:
        """Whether it is the Raspberry Pi camera's, in place of the preset's."""
        found = find_field_of_view(trace, overlay, self._logged_steering())
        if recognised := is_pi_camera(found):
            self.findings["field of view"] = finding(
                "applied", found._replace(value=PI_CAMERA), "°", "--fov"
            )
            self.camera = with_field_of_view(self.camera, PI_CAMERA)
            self.facts.settle("fov")
        return recognised

    def _take_aim(self, aim: aiming.Aim, seen_from: Camera) -> None:
        options, camera = self.facts.options, self.camera
        rig = "--calibration" if self.steering.from_rig else ""
        horizon_option = "--horizon" if options.horizon is not None else rig
        yaw_option = "--camera-yaw" if options.camera_yaw is not None else rig
        stated = None if self.facts.is_open("horizon") else camera.pitch
        pitch, yaw = (
            weigh(found, before, aiming.TOLERANCE, given=bool(option), plainly_wrong=2)
            for found, before, option in (
                (aim.pitch, stated, horizon_option),
                (aim.yaw, camera.yaw, yaw_option),
            )
        )
        if pitch == "applied":
            camera = msgspec.structs.replace(camera, pitch=round(aim.pitch.value, 6))
            self.facts.settle("horizon")
        if yaw == "applied":
            camera = msgspec.structs.replace(camera, yaw=round(aim.yaw.value, 6))
        self.camera = camera
        horizon = Estimate(seen_from.horizon_share(), aim.pitch.margin * camera.fy / camera.height)
        self.findings["horizon"] = finding(pitch, horizon, option=horizon_option or "--horizon")
        self.findings["camera yaw"] = finding(
            yaw, Estimate(*map(math.degrees, aim.yaw)), "°", yaw_option or "--camera-yaw"
        )

    def _take_stops(self, seen: SeenTurning) -> None:
        if seen.standing is None:
            return
        if np.sum(seen.steps[seen.standing]) > _ALL_BUT * seen.steps.sum():
            self.log.notes.append("Nothing moves in its picture. Check that the camera worked.")
        else:
            self.speeds = self.speeds * ~seen.standing

    def _take_speed(
        self, trace: Trace, seen: SeenTurning, source: Path, progress: Progress
    ) -> None:
        given = self.facts.options.speed
        ground = None if self.facts.is_open("horizon") else see_speed(trace, seen, progress)
        if ground is None:
            self.findings["speed"] = finding("unclear", UNKNOWN, "m/s", "--speed")
            return
        if not (ground.speeds > 0).any():
            raise TraceError(
                f"The road in {source} moves away from the camera. Import a camera that looks "
                "forwards, and a video that runs forwards."
            )
        usual, throttle = usual_speed(ground), self.log.throttle
        outcome = weigh(usual, given, _SPEED_TOLERANCE * usual.value, given=bool(given))
        self.findings["speed"] = finding(outcome, usual, "m/s", "--speed")
        speeds, by_throttle = filled(ground, throttle.at(self.times) if throttle else None)
        if outcome != "applied":
            self.speeds = self.speeds * (speeds > 0)
            return
        self.speeds = speeds * (self.speeds > 0)
        self.facts.settle("speed")
        rest = ", and the throttle for the rest" if by_throttle and ground.share < 0.995 else ""
        self.log.notes.append(
            f"The road's motion gave the speed for {ground.share:.0%} of the time{rest}. It is in "
            "proportion to the camera's height, and rests on its field of view."
        )
        # At the size that it is taken to be, a small car may be slow, and turn very tightly.
        if (scale := self.vehicle.scale) < 1 or usual.value < 2 * MIN_SPEED:
            slowest = round(min(usual.value / 4, MIN_SPEED * scale / 2), 4)
            slow = msgspec.structs.replace(self.vehicle, slowest_speed=slowest)
            self.vehicle = self.steering.vehicle = slow

    def _take_turning_alone(self, seen: SeenTurning, source: Path) -> None:
        if seen.objection:
            raise TraceError(
                f"{source} has no table of steering, and its picture does not show the turning: "
                f"{seen.objection}. Add a CSV, or check --horizon."
            )
        followed = seen.mean_rates(seen.steps, _LONGEST_BLINDNESS, doubt=1.0)
        self.speeds = self.speeds * (followed > 0.3)
        self.yaw_rates, self.turning = seen.mean_rates(seen.turns), "picture"

    def _take_turning(self, values: Floats, seen: SeenTurning, source: Path) -> None:
        steering, commands = self.steering, self.log.commands
        self.yaw_rates = steering.yaw_rates(values, self.speeds)
        self.check = check = judge(self.yaw_rates, seen)
        if check.flipped:
            _refuse_unless_forced(check, self.facts, source)
        elif check.faults and (self.log.measured or check.scale is None):
            self.log.notes += check.faults
            self.yaw_rates, self.turning = with_picture(0 * values, seen), "picture"
        elif check.scale is not None and not self.log.measured:
            fit = fit_steering(steering, values, self.speeds, seen, 1 / check.scale)
            self.vehicle, self.yaw_rates, self.turning, found = fit
            self.findings |= found
            if self.vehicle.wheelbase != steering.vehicle.wheelbase:
                self.facts.settle("wheelbase")
                self.log.notes.append(
                    f"No steering's travel explains that gain, so the wheelbase is taken to be "
                    f"{self.vehicle.wheelbase:.2g} m. For true metres, check --camera-height and --fov."
                )
            elif found["steering gain"].outcome == "applied":
                self.facts.settle("full_lock")
        else:
            if not self.log.measured:
                self.yaw_rates = steering.as_answered(self.yaw_rates, seen.steps)
            if check.scale is None:
                reason = seen.objection or "it turns too little, or not as the steering does"
                self.log.notes.append(f"The picture cannot measure the steering: {reason}.")
        if not check.flipped:
            self.check = msgspec.structs.replace(check, faults=[])
        if commands is not None:
            response = timing_of_commands(
                commands.at(self.times), self.speeds, self.yaw_rates, seen.steps
            )
            self.vehicle, found, _ = fit_timing(self.vehicle, response, steering)
            self.findings |= found


def _refuse_unless_forced(check: MotionCheck, facts: Facts, source: Path) -> None:
    if not facts.options.force:
        other = "right" if facts.get("positive") == "left" else "left"
        raise TraceError(
            f"The picture in {source} turns against the steering (correlation {check.correlation:.2f}). "
            f"Give --positive {other}, or --force to keep the sign. If the picture is "
            "upside down or mirrored, mend that instead."
        )
