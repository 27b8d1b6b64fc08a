"""Warping and colour jitter in PyTorch, so that a GPU makes its own training views."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..runtime.arrays import Floats, Indices, Pixels
from ..sim_bridge.views import ViewSynthesis, Warps
from .augment import MEAN_SAMPLE, Jitter

_MEMORY_SHARE = 0.5  # of what is free, for the frames
_FRAMES_AT_ONCE = 1024

_log = logging.getLogger(__name__)


class DeviceViews:
    """The same views as `ViewSynthesis` and `Jitter` give on the CPU, to within rounding."""

    def __init__(
        self, synthesis: ViewSynthesis, device: torch.device, room: float | None = None
    ) -> None:
        """`room` is the bytes that the frames may take. Beyond it, each batch's are sent over."""
        self._device, self._images = device, synthesis.images
        if room is None:
            room = _MEMORY_SHARE * torch.cuda.mem_get_info(device)[0]
        self._firsts = np.cumsum([0, *map(len, self._images)])
        self._resident = None
        if sum(images.nbytes for images in self._images) <= room:
            self._resident = self._uploaded(self._images)
        else:
            _log.info("The frames do not fit on the GPU, so each batch's are sent to it")
        self._warper, ideal = synthesis.warper, synthesis.warper.pixels
        self._pixels = self._floats(np.dstack([ideal, np.ones(ideal.shape[:2])]))
        self._sky = torch.from_numpy(synthesis.warper.sky).to(device)[..., None]

    def _uploaded(self, parts: Sequence[Pixels]) -> Tensor:
        shape = (int(self._firsts[-1]), *parts[0].shape[1:])
        frames = torch.empty(shape, dtype=torch.uint8, device=self._device)
        for first, images in zip(self._firsts.tolist(), parts, strict=False):
            for start in range(0, len(images), _FRAMES_AT_ONCE):
                block = torch.tensor(images[start : start + _FRAMES_AT_ONCE])
                frames[first + start :][: len(block)] = block
        return frames

    def _floats(self, values: Floats | Indices) -> Tensor:
        return torch.from_numpy(values.astype(np.float32)).to(self._device, non_blocking=True)

    def views(self, warps: Warps, jitter: Jitter | None) -> Tensor:
        """uint8 [N,48,160,3], on the device."""
        if self._resident is None:
            sources = zip(warps.traces.tolist(), warps.rows.tolist(), strict=True)
            frames = torch.from_numpy(
                np.stack([self._images[trace][row] for trace, row in sources])
            )
        else:
            chosen = torch.from_numpy(self._firsts[warps.traces] + warps.rows)
            frames = self._resident[chosen.to(self._device, non_blocking=True)]
        height, width = frames.shape[1:3]
        ground, sky = self._floats(warps.matrices)[:, :, None, None].unbind(1)
        # Sums and not matrix products, which autocast and TF32 would round.
        far, near = ((each * self._pixels[..., None, :]).sum(-1) for each in (sky, ground))
        points = torch.where(self._sky, far, near)
        x, y = self._warper.distorted(*(points[..., :2] / points[..., 2:]).unbind(-1))
        warped = torch.nn.functional.grid_sample(
            frames.to(self._device).permute(0, 3, 1, 2).float(),
            # It counts from -1 at the first pixel's centre to 1 at the last's.
            torch.stack([x * (2 / (width - 1)) - 1, y * (2 / (height - 1)) - 1], dim=-1),
            padding_mode="border",
            align_corners=True,
        )
        views = warped.permute(0, 2, 3, 1).round()
        return (views if jitter is None else self._jittered(views, jitter)).byte().contiguous()

    def _jittered(self, views: Tensor, jitter: Jitter) -> Tensor:
        matrices = self._floats(jitter.matrices)[:, None, None]
        lifts, gammas = self._floats(np.stack([jitter.lifts, jitter.gammas]))[..., None, None, None]
        means = views[MEAN_SAMPLE].mean(dim=(1, 2))[:, None, None, None]
        mixed = (matrices * views[..., None, :]).sum(-1) + lifts * means
        return torch.pow(mixed.round().clamp(0, 255) / 255, gammas).mul(255).round()
