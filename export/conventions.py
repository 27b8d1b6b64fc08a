"""What a network trained elsewhere expects and gives, and the adapters to and from our contract."""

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
    """What a network expects and gives. None of it can be read from the file, so none has a default."""

    layout: Literal["nchw", "nhwc"]
    channels: Literal["rgb", "bgr"]
    scaling: (
        str  # a name, or MEAN/SPREAD in grey levels with one number or three (red, green, blue)
    )
    units: PathUnits
    positive: Literal["left", "right"]
    full_scale: float = 1.0  # how many of those units an output of 1 means
    output: str | None = None  # its name, if the network has several

    def __post_init__(self) -> None:
        check_choices(self)
        check_positive(self, "full_scale")
        if self.scaling != PER_IMAGE:
            self.mean_and_spread()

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
    def __init__(self, conventions: Conventions, size: tuple[int, int], dtype: torch.dtype) -> None:
        super().__init__()
        self._conventions, self._size, self._dtype = conventions, size, dtype
        self._affine = None if conventions.scaling == PER_IMAGE else conventions.mean_and_spread()

    def forward(self, image: Tensor) -> Tensor:
        if self._affine is None:
            pixels = normalise(image)
        else:
            pixels = (image.float().permute(0, 3, 1, 2) - self._affine[0]) / self._affine[1]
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
    def __init__(self, conventions: Conventions, vehicle: Vehicle) -> None:
        super().__init__()
        self._vehicle = steered_in(
            vehicle, conventions.units, conventions.positive, full_scale=conventions.full_scale
        )

    def forward(self, output: Tensor) -> Tensor:
        curvatures: Tensor = to_curvatures(self._vehicle, output.reshape(-1), torch.tan)
        return curvatures
