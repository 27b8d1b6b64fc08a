"""Time in the loop: late commands, a slow wheel, and frames that are lost or frozen."""

import math
from typing import Any

import msgspec
import numpy as np

from ..runtime.arrays import Floats, Indices, Mask
from ..runtime.camera import MAX_DELAY, Vehicle
from ..runtime.errors import SettingError


class Disturbances(msgspec.Struct, frozen=True, kw_only=True):
    delay: float = 0.0  # s from a frame's capture until its command acts
    steering_lag: float = 0.0  # s; the time constant with which the wheel follows
    declared: bool = False  # whether the driver is told that delay, in place of its vehicle's
    dropped_share: float = 0.0  # of the frames
    frozen_share: float = 0.0
    freeze_time: float = 0.3  # s that each freeze lasts

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            top, unit = (1.0, "") if "share" in name else (MAX_DELAY, " s")
            if not 0 <= getattr(self, name) <= top:
                raise SettingError(
                    f"{name} must be from 0 to {top:g}{unit}, not {getattr(self, name):g}{unit}"
                )

    @classmethod
    def of(cls, vehicle: Vehicle, **changes: Any) -> "Disturbances":
        """That vehicle's own steering, with any changes that are not None."""
        own: dict[str, Any] = {
            "delay": vehicle.steering_delay,
            "steering_lag": vehicle.steering_lag,
        }
        return cls(**own | {name: value for name, value in changes.items() if value is not None})

    def camera_faults(self, steps: int, rate: float, seed: int, episode: int) -> tuple[Mask, Mask]:
        """Which of an episode's frames are dropped, and which repeat the one before."""
        drops, freezes, phase = np.random.default_rng([seed, episode]).random((3, steps))
        length = max(1, round(self.freeze_time * rate))
        spell = (np.arange(steps) + int(phase[0] * length)) // length
        frozen = freezes[spell] < self.frozen_share
        frozen[0] = False
        return drops < self.dropped_share, frozen


class Wheels:
    """The curvature that cars really drive, from the commands that they were given."""

    def __init__(self, initial: Floats, disturbances: Disturbances, rate: float) -> None:
        """`initial` is the recorded driver's, who steers until the first command acts."""
        self._late_share, whole_steps = math.modf(disturbances.delay * rate)
        self._history = np.tile(initial, (int(whole_steps) + 2, 1))  # oldest first
        self._position, self._wanted = initial.copy(), initial.copy()
        lag = disturbances.steering_lag * rate  # in steps
        self._left_at_end = math.exp(-1 / lag) if lag else 0.0
        self._left_on_average = lag * (1 - self._left_at_end)

    def steer(self, cars: Indices, commands: Floats) -> Floats:
        """The mean curvature of those cars over the next step."""
        # With no command the wheel stays where it is: nobody rescues a simulated car.
        self._wanted[cars] = np.where(np.isnan(commands), self._wanted[cars], commands)
        self._history = np.vstack([self._history[1:], self._wanted])
        older, newer = self._history[:2]
        target = newer + self._late_share * (older - newer)
        gap = self._position - target
        self._position = target + gap * self._left_at_end
        return np.asarray((target + gap * self._left_on_average)[cars])
