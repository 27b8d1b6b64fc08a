"""What a bundle says of its car: the steering's delay, the limits, and the camera's rate."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from ..runtime.camera import Vehicle
from ..runtime.errors import SettingError
from ..runtime.follower import Following
from ..runtime.limits import HEADROOM, Limits
from ..runtime.manifest import Manifest
from ..traces import Trace
from ..traces.demands import Demands, demands_of, frame_rate_of

_FRAME_RATES = (2.0, 1000.0)  # Hz

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Handling:
    """A number that is None comes from the traces."""

    steering_delay: float | None = None  # s
    steering_lag: float | None = None  # s
    max_lateral_acceleration: float | None = None  # m/s²
    max_lateral_jerk: float | None = None  # m/s³
    frame_rate: float | None = None  # Hz
    # None follows a path, and follows a lone arc only if the gate's episodes go no worse for it.
    follow: bool | None = None

    def __post_init__(self) -> None:
        self._applied_to(Vehicle())  # which checks them
        low, high = _FRAME_RATES
        if self.frame_rate is not None and not low <= self.frame_rate <= high:
            raise SettingError(
                f"frame_rate must be from {low:g} to {high:g} Hz, not {self.frame_rate:g}"
            )

    @classmethod
    def of(cls, manifest: Manifest) -> "Handling":
        """For another network on that bundle's car."""
        vehicle = manifest.vehicle
        return cls(
            steering_delay=vehicle.steering_delay,
            steering_lag=vehicle.steering_lag,
            max_lateral_acceleration=vehicle.max_lateral_acceleration,
            max_lateral_jerk=vehicle.max_lateral_jerk,
            frame_rate=manifest.frame_rate,
            follow=manifest.following is not None if manifest.predicts_path else None,
        )

    def _applied_to(self, vehicle: Vehicle) -> Vehicle:
        own = {name: getattr(self, name, None) for name in Vehicle.__struct_fields__}
        return replace(vehicle, **{name: value for name, value in own.items() if value is not None})

    def fitted(
        self, draft: Manifest, traces: Sequence[Trace], arc_lengths: Sequence[float]
    ) -> Manifest:
        """For a network that gives the arcs to those lengths."""
        vehicle, demands = self._applied_to(draft.vehicle), demands_of(traces)
        usual = Limits.of(vehicle.body, draft.limits.trained_curvature)
        acceleration = _covering(demands.lateral_acceleration, usual.max_lateral_acceleration)
        # The wheel may still reach its limit in the usual time. A slower one makes a late car swing.
        least_jerk = usual.max_lateral_jerk * acceleration / usual.max_lateral_acceleration
        limits = replace(
            usual,
            max_curvature=min(
                _covering(demands.curvature, usual.max_curvature), vehicle.tightest_turn
            ),
            max_lateral_acceleration=vehicle.max_lateral_acceleration or acceleration,
            max_lateral_jerk=vehicle.max_lateral_jerk
            or _covering(demands.lateral_jerk, least_jerk),
        )
        _warn_of_shortfalls(demands, limits)
        return replace(
            draft,
            vehicle=vehicle,
            limits=limits,
            following=Following.of(vehicle, arc_lengths, demands.curvature)
            if self.follow is not False
            else None,
            frame_rate=self.frame_rate or (frame_rate_of(traces) if traces else draft.frame_rate),
        )


USUAL_HANDLING = Handling()


def _covering(demand: float, least: float) -> float:
    return max(least, math.ceil(100 * HEADROOM * demand) / 100)


def _warn_of_shortfalls(demands: Demands, limits: Limits) -> None:
    for name, demand, limit, unit, cure in (
        (
            "curvature",
            demands.curvature,
            limits.max_curvature,
            "1/m",
            "Check the full lock and the wheelbase",
        ),
        (
            "lateral acceleration",
            demands.lateral_acceleration,
            limits.max_lateral_acceleration,
            "m/s²",
            "Raise --max-lateral-acceleration, or drive no faster than safe_speed",
        ),
        (
            "lateral jerk",
            demands.lateral_jerk,
            limits.max_lateral_jerk,
            "m/s³",
            "Raise --max-lateral-jerk, or drive slower",
        ),
    ):
        if demand > limit:
            _log.warning(
                f"The recorded driver's {name} reaches {demand:.3g} {unit}, and the limit is {limit:.3g}, "
                f"so the car cannot drive as the log does. {cure}."
            )
