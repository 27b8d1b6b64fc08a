"""The colour spaces that networks trained elsewhere take, as OpenCV makes them from 8-bit RGB."""

from typing import Literal

import torch
from torch import Tensor

ColourSpace = Literal["rgb", "bgr", "yuv", "yuv-swapped", "grey"]


def _fixed_point(weight: float) -> float:
    """To 14 bits, as in OpenCV. Float32 then holds each sum exactly, so all engines round alike."""
    return round(weight * 2**14) / 2**14


_LUMA_WEIGHTS = tuple(map(_fixed_point, (0.299, 0.587, 0.114)))  # BT.601
_U_GAIN, _V_GAIN = map(_fixed_point, (0.492, 0.877))
_NO_COLOUR = 128


def _as_level(value: Tensor) -> Tensor:
    return (value + 0.5).floor().clamp(0, 255)


def converted(rgb: Tensor, space: ColourSpace) -> Tensor:
    """[N,H,W,3] grey levels in that space. BGR is left as RGB, the order of the scaling's numbers.

    There is no matrix product here, since lower precisions would take it for a layer and round it.
    """
    if space in ("rgb", "bgr"):
        return rgb
    red, green, blue = rgb.float().split(1, dim=3)
    if space == "yuv-swapped":
        red, blue = blue, red
    of_red, of_green, of_blue = _LUMA_WEIGHTS
    luma = _as_level(of_red * red + of_green * green + of_blue * blue)
    if space == "grey":
        return torch.cat([luma] * 3, dim=3)
    u = _as_level(_U_GAIN * (blue - luma) + _NO_COLOUR)
    v = _as_level(_V_GAIN * (red - luma) + _NO_COLOUR)
    return torch.cat([luma, u, v], dim=3)
