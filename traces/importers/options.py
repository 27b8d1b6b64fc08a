"""What a log does not say about itself, from the user or from its format's preset."""

import math
from pathlib import Path
from typing import Any, Literal

import msgspec

from ...runtime.errors import SettingError, check_choices
from ...runtime.units import SteeringUnits

SPEED_UNITS = {"m/s": 1.0, "km/h": 1 / 3.6, "mph": 0.44704}
TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_POSITIVE = (
    "speed",
    "rate",
    "wheelbase",
    "steering_ratio",
    "full_lock",
    "scale",
    "fov",
    "camera_height",
)


class ImportOptions(msgspec.Struct, frozen=True, kw_only=True):
    """Each is the option of that name of `steerline traces import`."""

    units: SteeringUnits | None = None
    positive: Literal["left", "right"] | None = None
    steering_centre: float | None = None  # the value for straight ahead
    speed: float | None = None  # m/s, throughout
    speed_units: Literal["m/s", "km/h", "mph"] | None = None
    rate: float | None = None  # Hz, in place of the log's times
    time_units: Literal["s", "ms", "us", "ns"] | None = None
    steering_delay_ms: float | None = None  # how late the log's steering is
    as_logged: bool = False  # measure nothing from the picture
    force: bool = False  # keep a sign that the picture contradicts

    wheelbase: float | None = None
    steering_ratio: float | None = None
    full_lock: float | None = None  # degrees at the road wheels
    scale: float | None = None

    calibration: str | Path | None = None
    fov: float | None = None  # degrees, across
    camera_height: float | None = None
    horizon: float | None = None  # its row, as a share of the frame's height
    camera_yaw: float | None = None  # degrees to the left of the direction of travel
    roi: tuple[int, int, int, int] | None = None  # top, left, bottom, right

    csv: str | Path | None = None
    video_start: float | None = None  # on the table's clock
    time_column: str | None = None
    image_column: str | None = None
    steering_column: str | None = None
    speed_column: str | None = None
    image_topic: str | None = None
    steering_topic: str | None = None
    speed_topic: str | None = None
    first_frame: int | None = None  # the table's number for the first frame or image
    camera_name: str | None = None  # where a table lists several cameras
    channels: Literal["rgb", "bgr"] | None = None  # of a bag's images that do not say
    bit_depth: int | None = None  # how many bits of a 16-bit picture are in use

    def __post_init__(self) -> None:
        check_choices(self, flag)
        if self.bit_depth is not None and not 8 <= self.bit_depth <= 16:
            raise SettingError(f"--bit-depth must be from 8 to 16, not {self.bit_depth}.")
        for name, value in msgspec.structs.asdict(self).items():
            if isinstance(value, float) and not math.isfinite(value):
                raise SettingError(f"{flag(name)} must be a number, not {value}.")
            if name in _POSITIVE and value is not None and value <= 0:
                raise SettingError(f"{flag(name)} must be above zero, not {value:g}.")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Facts:
    """Answers from the user's options, or else from a preset. It notes what it assumed and lacked."""

    def __init__(self, options: ImportOptions, preset: ImportOptions, lacking: list[str]) -> None:
        self.options, self.preset = options, preset
        self.assumed: dict[str, object] = {}
        self._lacking = [f"  {each}" for each in lacking]
        self._open: dict[str, str] = {}  # what the picture may yet tell

    def get(self, name: str, usual: object = None) -> Any:
        if (given := getattr(self.options, name)) is not None:
            return given
        value = usual if getattr(self.preset, name) is None else getattr(self.preset, name)
        if value is not None:
            self.assumed[flag(name)] = value
        return value

    def need(self, name: str, meaning: str) -> Any:
        """None if nobody knows it. `check` then asks for all such things at once."""
        if (value := self.get(name)) is None:
            self._lacking.append(f"  {flag(name)} {meaning}")
        return value

    def want(self, name: str, meaning: str, stand_in: float) -> Any:
        """Like `need`, for what the picture may tell."""
        if self.options.as_logged:
            value = self.need(name, meaning)
        elif (value := self.get(name)) is None:
            self._open[name] = f"  {flag(name)} {meaning}"
        return stand_in if value is None else value

    def is_open(self, name: str) -> bool:
        return name in self._open

    def settle(self, name: str) -> None:
        """The picture has told it."""
        self._open.pop(name, None)
        self.assumed.pop(flag(name), None)

    def check(self, source: Path) -> None:
        if self._lacking:
            wanted = [f"{each} (or leave it to the picture)" for each in self._open.values()]
            heading = f"{source} does not say all that is needed. Add:"
            raise SettingError("\n".join([heading, *self._lacking, *wanted]))

    def check_settled(self, source: Path) -> None:
        if self._open:
            heading = f"Neither {source} nor its picture says all that is needed. Add:"
            raise SettingError("\n".join([heading, *self._open.values()]))
