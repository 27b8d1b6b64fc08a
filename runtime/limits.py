"""How hard a car may be steered, and at which speeds at all."""

import math

import msgspec

from .camera import Vehicle
from .errors import check_positive

STANDING_SPEED = 0.1  # m/s
MAX_SPEED = 100.0  # m/s
HEADROOM = 1.5  # a limit over what a bend itself takes; the rest is for corrections
CURVATURE, TRAINED_RANGE, ACCELERATION, JERK = LIMIT_NAMES = (
    "curvature",
    "trained range",
    "lateral acceleration",
    "jerk",
)


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    max_curvature: float = 0.2  # 1/m
    max_lateral_acceleration: float = 3.0  # m/s²
    max_lateral_jerk: float = 5.0  # m/s³
    trained_curvature: float = 0.2  # 1/m; the limit when the speed is unknown
    max_frame_age: float = 0.15  # s
    hold_time: float = 0.12  # s from when a command was given

    def __post_init__(self) -> None:
        check_positive(self, *self.__struct_fields__)

    @classmethod
    def of(cls, vehicle: Vehicle, trained_curvature: float | None = None) -> "Limits":
        """Tyres grip alike at any size, so a smaller car turns tighter, and changes its turn sooner."""
        usual = cls()
        tightest = min(usual.max_curvature / vehicle.scale, vehicle.tightest_turn)
        return cls(
            max_curvature=tightest,
            max_lateral_acceleration=vehicle.max_lateral_acceleration
            or usual.max_lateral_acceleration,
            max_lateral_jerk=vehicle.max_lateral_jerk
            or usual.max_lateral_jerk / math.sqrt(vehicle.scale),
            trained_curvature=trained_curvature or tightest,
        )


def limit_curvature(
    wanted: float, previous: float | None, elapsed: float, speed: float | None, limits: Limits
) -> tuple[float, str]:
    """The nearest allowed curvature, and the name of the limit that applied ("" if none)."""
    bound, bound_name = limits.max_curvature, CURVATURE
    curvature, applied = wanted, ""
    if speed is None:
        if limits.trained_curvature < bound:
            bound, bound_name = limits.trained_curvature, TRAINED_RANGE
    elif abs(speed) > STANDING_SPEED:
        squared = speed * speed
        if limits.max_lateral_acceleration / squared < bound:
            bound, bound_name = limits.max_lateral_acceleration / squared, ACCELERATION
        if previous is not None:
            step = limits.max_lateral_jerk * elapsed / squared
            if abs(wanted - previous) > step:
                curvature, applied = previous + math.copysign(step, wanted - previous), JERK
    if abs(curvature) > bound:
        curvature, applied = math.copysign(bound, curvature), bound_name
    return curvature, applied


def cornering_speed(curvature: float, limits: Limits, tightening: float = 0.0) -> float:
    """The highest for a bend of that curvature, which changes by `tightening` in each metre."""
    seconds_per_metre = max(
        math.sqrt(HEADROOM * abs(curvature) / limits.max_lateral_acceleration),
        (HEADROOM * abs(tightening) / limits.max_lateral_jerk) ** (1 / 3),
        1 / MAX_SPEED,
    )
    return 1 / seconds_per_metre


def speed_objection(speed: float | None) -> str:
    """Why nothing may be steered at this speed, or "" if it may."""
    if speed is None:
        return ""
    if not abs(speed) <= MAX_SPEED:
        return f"the speed is not a number up to {MAX_SPEED:g} m/s"
    if speed < -STANDING_SPEED:
        return "the car is reversing, and the camera looks forward"
    return ""
