"""A car's turning and speed, from the ROS messages that tell of them."""

import array
import math
import operator
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...runtime.arrays import Floats
from ...runtime.errors import TraceError
from .bags import Bag
from .columns import names_a_command
from .ros_clock import Clock, stamp_of
from .series import Series

MEASURED = ("Odometry", "Imu", "TwistWithCovarianceStamped")
_GRAVITY = 9.81  # m/s²
_LEVEL = math.cos(math.radians(15))  # a tilt that a banked bend could also give
_FORWARD, _UP = np.array([1.0, 0, 0]), np.array([0, 0, 1.0])
_OPTICAL_FORWARD, _OPTICAL_UP = np.array([0, 0, 1.0]), np.array([0, -1.0, 0])


def _vectors(*names: str) -> "operator.attrgetter[Any]":
    return operator.attrgetter(*(f"{name}.{axis}" for name in names for axis in "xyz"))


# What is read of each kind, with turning first. What was measured comes before what was commanded.
KINDS = {
    "Odometry": _vectors("twist.twist.angular", "twist.twist.linear"),
    "Imu": _vectors("angular_velocity", "linear_acceleration"),
    "TwistWithCovarianceStamped": _vectors("twist.twist.angular", "twist.twist.linear"),
    "AckermannDriveStamped": operator.attrgetter("drive.steering_angle", "drive.speed"),
    "AckermannDrive": operator.attrgetter("steering_angle", "speed"),
    "TwistStamped": _vectors("twist.angular", "twist.linear"),
    "Twist": _vectors("angular", "linear"),
}
WITH_SPEED = [kind for kind in KINDS if kind != "Imu"]


class Readings(NamedTuple):
    """One topic's messages."""

    topic: str
    kind: str
    optical: bool  # in a camera's axes: z forwards and y down
    arrivals: Floats
    stamps: Floats
    values: Floats  # a row for each message

    def turning(self, clock: Clock) -> Series:
        """Positive left."""
        if "Ackermann" in self.kind:
            return self._series(self.values[:, 0], clock)
        return self._series(_along(self.values[:, :3], self.up()), clock)

    def speed(self, clock: Clock) -> Series:
        if "Ackermann" in self.kind:
            return self._series(self.values[:, 1], clock)
        forward = _OPTICAL_FORWARD if self.optical else _FORWARD
        return self._series(_along(self.values[:, 3:], forward), clock)

    def up(self) -> Floats:
        """By its frame's name, unless gravity shows an IMU to be mounted otherwise."""
        named = _OPTICAL_UP if self.optical else _UP
        sound = self.values[np.isfinite(self.values).all(axis=1)]
        if self.kind != "Imu" or not len(sound):
            return named
        # In a bend, the push to the side would pass for a tilt.
        turning = np.linalg.norm(sound[:, :3], axis=1)
        felt = np.median(sound[turning <= np.quantile(turning, 0.25), 3:], axis=0)
        strength = np.linalg.norm(felt)
        if abs(strength / _GRAVITY - 1) > 0.2 or felt @ named > _LEVEL * strength:
            return named
        return np.asarray(felt / strength)

    def notes(self) -> list[str]:
        if np.array_equal(up := self.up(), _UP):
            return []
        axis = ", ".join(f"{part:.2f}" for part in up.round(2) + 0.0)
        return [f"In the axes of {self.topic}, up is ({axis}), and turning is taken about that."]

    def _series(self, values: Floats, clock: Clock) -> Series:
        sound = np.isfinite(values)
        times = clock.times(self.arrivals[sound], self.stamps[sound])
        order = np.argsort(times, kind="stable")
        # Cars report their own motion in a TwistStamped too, so there the topic's name decides.
        held = (
            names_a_command(self.topic)
            if self.kind == "TwistStamped"
            else self.kind not in MEASURED
        )
        return Series(times[order], values[sound][order], held)


def _along(vectors: Floats, axis: Floats) -> Floats:
    """An axis that plays no part may hold NaN."""
    return np.asarray(vectors[:, axis != 0] @ axis[axis != 0])


def read_motion(bag: Bag, topics: Collection[str]) -> dict[str, Readings]:
    read, optical = {topic: array.array("d") for topic in topics}, dict[str, bool]()
    counts = dict.fromkeys(topics, 0)
    for topic, arrival, message in bag.messages(topics):
        read[topic].extend((arrival / 1e9, stamp_of(message), *KINDS[bag.kinds[topic]](message)))
        counts[topic] += 1
        if topic not in optical:
            optical[topic] = "optical" in _frame_of(message)
    tables = {topic: np.array(read[topic]).reshape(counts[topic], -1) for topic in topics}
    return {
        topic: Readings(
            topic, bag.kinds[topic], optical[topic], table[:, 0], table[:, 1], table[:, 2:]
        )
        for topic, table in tables.items()
    }


def _frame_of(message: Any) -> str:
    """Odometry gives its twist in the child's frame."""
    if hasattr(message, "child_frame_id"):
        return str(message.child_frame_id)
    return str(message.header.frame_id) if hasattr(message, "header") else ""


def checked(signal: Series, topic: str, path: Path) -> Series:
    if len(signal.times) < 2:
        raise TraceError(
            f"{topic} in {path} has fewer than two sound messages. Choose another topic."
        )
    return signal
