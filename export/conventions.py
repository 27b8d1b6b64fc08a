"""What a network trained elsewhere expects and gives, and the adapters to and from our contract."""

import math
import re
from typing import Literal

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from ..runtime.camera import VIEW_HEIGHT, VIEW_WIDTH, Vehicle
from ..runtime.errors import SettingError, check_choices, check_positive
from ..runtime.units import PathUnits, steered_in, to_curvatures
from ..train.models.network import normalise
from .colours import ColourSpace, converted

# Each channel becomes (pixel − mean) / spread.
_SCALINGS = {
    "0..255": "0/1",
    "0..1": "0/255",
    "-1..1": "127.5/127.5",
    "-0.5..0.5": "127.5/255",
    "imagenet": "123.675,116.28,103.53/58.395,57.12,57.375",
}
PER_IMAGE = "per-image"


class Conventions(msgspec.Struct, frozen=True, kw_only=True):
    """What a network expects and gives. None of it can be read from the file."""

    layout: Literal["nchw", "nhwc"]
    channels: ColourSpace
    # A name, or MEAN/SPREAD in grey levels: one number, or three (red, green, blue; or Y, U, V).
    scaling: str
    units: Literal[PathUnits, "normalised", "logged"]
    positive: Literal["left", "right"] | None = None  # only logged units go without
    full_scale: float = 1.0  # how many of those units the output counts as 1
    steering_centre: float = 0.0  # the output for straight ahead
    output: str | None = None  # its name, if the network has several
    output_index: int | None = None  # the steering's place, if that output has several values
    bins: bool = False  # or else they score evenly spaced steerings, from -1 to 1

    def __post_init__(self) -> None:
        check_choices(self)
        check_positive(self, "full_scale")
        if not math.isfinite(self.steering_centre):
            raise SettingError(f"steering_centre must be a number, not {self.steering_centre}")
        if self.units != "logged" and self.positive is None:
            raise SettingError("Say which way is positive, with --positive left or right.")
        if self.units == "logged" and (
            self.positive or self.steering_centre or self.full_scale != 1
        ):
            raise SettingError(
                "--units logged takes the steering's direction, scale and centre from --params. "
                "Leave out --positive, --full-scale and --steering-centre."
            )
        if self.bins and self.output_index is not None:
            raise SettingError("--bins reads every value of the output. Leave out --output-index.")
        if self.scaling != PER_IMAGE:
            by_channel = any(len(numbers) > 1 for numbers in self.mean_and_spread())
            if by_channel and self.channels == "grey":
                raise SettingError(
                    f"--scaling {self.scaling} is for three colours. For grey, give one MEAN/SPREAD."
                )

    def steered(self, vehicle: Vehicle) -> Vehicle:
        """That vehicle, with the network's output as its steering."""
        if self.units == "logged":
            if vehicle.steering_gain is None or vehicle.steering_measures == "yaw-rate":
                raise SettingError(
                    "--units logged needs the params.xml of an imported log of steering angles or "
                    "curvatures. Name that with --params, or give the network's own --units."
                )
            return vehicle
        if self.units == "normalised" and vehicle.full_lock is None:
            raise SettingError(
                "--units normalised needs the full lock, which --params does not hold. "
                "Give --units road-wheel-deg, with the full lock as --full-scale."
            )
        assert self.positive is not None
        return steered_in(
            vehicle,
            self.units,
            self.positive,
            full_scale=self.full_scale,
            centre=self.steering_centre,
        )

    def mean_and_spread(self) -> tuple[Tensor, Tensor]:
        three = r"-?\d+\.?\d*(?:(?:,-?\d+\.?\d*){2})?"
        if match := re.fullmatch(
            f"({three})/({three})", _SCALINGS.get(self.scaling, self.scaling).replace(" ", "")
        ):
            mean, spread = (
                torch.tensor([float(n) for n in part.split(",")]).view(-1, 1, 1)
                for part in match.groups()
            )
            if (spread > 0).all():
                return mean, spread
        raise SettingError(
            f"scaling must be {', '.join(_SCALINGS)}, {PER_IMAGE} or MEAN/SPREAD, not {self.scaling!r}"
        )


class ToInput(nn.Module):
    def __init__(
        self, conventions: Conventions, size: tuple[int, int], depth: int, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self._conventions, self._size, self._depth, self._dtype = conventions, size, depth, dtype
        self._affine = None if conventions.scaling == PER_IMAGE else conventions.mean_and_spread()

    def forward(self, image: Tensor) -> Tensor:
        image = converted(image, self._conventions.channels)
        if self._affine is None:
            pixels = normalise(image)
        else:
            pixels = (image.float().permute(0, 3, 1, 2) - self._affine[0]) / self._affine[1]
        if self._depth == 1:
            pixels = pixels[:, :1]
        if self._size != (VIEW_HEIGHT, VIEW_WIDTH) and self._dtype == torch.uint8:
            # The nearest pixel, since engines round a blend of two differently.
            for axis, size in enumerate(self._size, 2):
                nearest = (2 * np.arange(size) + 1) * pixels.shape[axis] // (2 * size)
                pixels = pixels.index_select(axis, torch.tensor(nearest.tolist()))
        elif self._size != (VIEW_HEIGHT, VIEW_WIDTH):
            pixels = nn.functional.interpolate(pixels, self._size, mode="bilinear")
        if self._conventions.channels == "bgr":
            pixels = pixels.flip(1)
        if self._conventions.layout == "nhwc":
            pixels = pixels.permute(0, 2, 3, 1)
        return pixels.to(self._dtype)


class ToCurvature(nn.Module):
    """From the network's output, as [N, values]."""

    def __init__(self, conventions: Conventions, vehicle: Vehicle) -> None:
        super().__init__()
        self._conventions, self._vehicle = conventions, conventions.steered(vehicle)

    def steering(self, output: Tensor) -> Tensor:
        if self._conventions.bins:
            return output.argmax(dim=1).float() * (2 / (output.shape[1] - 1)) - 1
        return output[:, self._conventions.output_index or 0]

    def forward(self, output: Tensor) -> Tensor:
        curvatures: Tensor = to_curvatures(self._vehicle, self.steering(output), torch.tan)
        return curvatures
