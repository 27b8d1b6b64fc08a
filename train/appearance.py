"""Random looks for the same road, so that its shape is the only thing left to steer by.

They are plain noise fields and filters, not pictures of any weather. In PyTorch, so one piece of code
serves the CPU and a GPU.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..runtime.camera import VIEW_HEIGHT, VIEW_WIDTH


class _Draw:
    """Random tensors for `count` views. Drawn by NumPy, so that every device gets the same ones."""

    def __init__(self, random: np.random.Generator, count: int, device: torch.device) -> None:
        self.random, self.count, self._device = random, count, device

    def _tensor(self, values: "np.ndarray[tuple[int, ...], np.dtype[np.floating]]") -> Tensor:
        return torch.from_numpy(values.astype(np.float32)).to(self._device, non_blocking=True)

    def uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return self._tensor(self.random.uniform(low, high, (self.count, channels, 1, 1)))

    def normal(self, *shape: int) -> Tensor:
        return self._tensor(self.random.standard_normal(shape, np.float32))

    def field(self, finest: float, coarsest: float) -> Tensor:
        """Smooth noise whose patches are that many pixels high, and as many wide."""
        high, wide = np.exp(self.random.uniform(math.log(finest), math.log(coarsest), 2))
        cells = math.ceil(VIEW_HEIGHT / high) + 1, math.ceil(VIEW_WIDTH / wide) + 1
        coarse = self.normal(self.count, 1, *cells)
        return functional.interpolate(
            coarse, (VIEW_HEIGHT, VIEW_WIDTH), mode="bilinear", align_corners=True
        )

    def colour(self) -> Tensor:
        return (self.uniform(0, 255) + self.uniform(-60, 60, 3)).clamp(0, 255)


def _lighting(views: Tensor, draw: _Draw) -> Tensor:
    uneven = draw.field(16, 80) * draw.uniform(0, 1.0)
    shadows = (draw.field(4, 40) * 6 - draw.uniform(0, 6)).clamp(0, 1) * draw.uniform(0, 1.3)
    return views * (uneven - shadows + draw.uniform(-1.6, 0.3)).exp() * draw.uniform(0.85, 1.15, 3)


def _veils(views: Tensor, draw: _Draw) -> Tensor:
    cover = (draw.field(6, 80) * draw.uniform(0, 0.45) + draw.uniform(-0.2, 0.5)).clamp(0, 0.9)
    return views.lerp(draw.colour(), cover)


def _styles(views: Tensor, draw: _Draw) -> Tensor:
    """Each colour becomes another, and edges stay where they are."""
    mixing = draw.normal(draw.count, 3, 3) * 0.8
    centred = views.flatten(2) - 110
    return views.lerp((mixing @ centred + 110).view_as(views), draw.uniform(0, 1))


def _blur(views: Tensor, draw: _Draw) -> Tensor:
    down, across = (2 * draw.random.integers(1, (3, 4)) + 1).tolist()
    small = functional.adaptive_avg_pool2d(
        views, (VIEW_HEIGHT * 3 // (down + 2), VIEW_WIDTH * 3 // (across + 2))
    )
    blurred = functional.interpolate(small, (VIEW_HEIGHT, VIEW_WIDTH), mode="bilinear")
    return views.lerp(blurred, draw.uniform(0.5, 1))


def _noise(views: Tensor, draw: _Draw) -> Tensor:
    level = views[..., ::4, ::8].mean(dim=(1, 2, 3), keepdim=True) * draw.uniform(
        0, 0.2
    ) + draw.uniform(0, 4)
    return views.addcmul(draw.normal(3, VIEW_HEIGHT, VIEW_WIDTH), level)


# In the order that light meets them.
LOOKS: dict[str, Callable[[Tensor, _Draw], Tensor]] = {
    "styles": _styles,
    "veils": _veils,
    "lighting": _lighting,
    "blur": _blur,
    "noise": _noise,
}


def vary(views: Tensor, shares: Mapping[str, float], random: np.random.Generator) -> Tensor:
    """uint8 [N,48,160,3] in and out. Each look changes its own share of the views."""
    pixels = views.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
    for name, look in LOOKS.items():
        chosen = np.flatnonzero(random.random(len(views)) < shares[name])
        if len(chosen):
            index = torch.from_numpy(chosen).to(views.device, non_blocking=True)
            changed = look(pixels.index_select(0, index), _Draw(random, len(chosen), views.device))
            pixels.index_copy_(0, index, changed.clamp_(0, 255))
    return pixels.add_(0.5).to(torch.uint8).permute(0, 2, 3, 1).contiguous()
