"""Putting traces from several days on one camera and one vehicle."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from ..runtime.camera import Vehicle
from ..runtime.errors import TraceError
from ..runtime.units import to_steering
from .trace import Trace

_MAX_GAIN_RATIO = 2.0  # between two measurements of one car; other units differ by far more
# What import measures, and so differs a little from one log to the next.
_MEASURED = (
    "wheelbase",
    "full_lock",
    "steering_gain",
    "steering_centre",
    "steering_delay",
    "steering_lag",
    "slowest_speed",
)

_log = logging.getLogger(__name__)


def on_one_rig(traces: Sequence[Trace]) -> list[Trace]:
    """With the camera and the vehicle of the longest one that names its steering units."""
    first = max(
        traces,
        key=lambda each: (
            bool(each.vehicle.steering_gain),
            each.motion.usable.sum(),
            each.fingerprint,
        ),
    )
    for trace in traces:
        if not _same_car(first.vehicle, trace.vehicle):
            raise TraceError(
                f"{first.folder} and {trace.folder} describe different vehicles, or steering units. "
                "Put the VEHICLE that the model will steer in every params.xml."
            )
    united = [replace(trace.seen_by(first.camera), vehicle=first.vehicle) for trace in traces]
    other_cars = {each.vehicle for each in traces if each.vehicle.steering_gain} - {first.vehicle}
    if other_cars or any(each.camera != first.camera for each in traces):
        _log.info(
            "The traces' mountings or steering differ a little. The model takes those of %s",
            first.folder,
        )
    return united


def _same_car(first: Vehicle, other: Vehicle) -> bool:
    if first.steering_gain and not other.steering_gain:  # such as a video alone
        return other.scale == first.scale
    measured = {name: getattr(first, name) for name in _MEASURED}
    return msgspec.structs.replace(other, slowest_speed=first.slowest_speed) == first or (
        msgspec.structs.replace(other, **measured) == first and same_units(first, other)
    )


def same_units(first: Vehicle, other: Vehicle) -> bool:
    """Whether both name steering units, and those could be two measurements of the same."""
    if not (first.steering_gain and other.steering_gain):
        return False
    ratio = _steering_slope(other) / _steering_slope(first)
    alike = first.steering_measures == other.steering_measures
    return alike and 1 / _MAX_GAIN_RATIO < ratio < _MAX_GAIN_RATIO


def _steering_slope(vehicle: Vehicle) -> float:
    """Its own units for a slight bend."""
    return (to_steering(vehicle, 1e-3, 1.0) or 0.0) - vehicle.steering_centre
