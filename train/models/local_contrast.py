"""Normalising each part of a view by its own surroundings, so that shade and haze change little."""

import torch
from torch import Tensor, nn

from ...runtime.camera import VIEW_HEIGHT, VIEW_WIDTH

_CELL = 8  # pixels each way
_FLOOR = 0.05  # of the whole view's deviation; keeps bare tarmac from being blown up into noise


def _shrink_and_spread(size: int) -> tuple[Tensor, Tensor]:
    """Matrices that average a row of pixels into cells, and that interpolate the cells back."""
    shrink = nn.functional.avg_pool1d(torch.eye(size), _CELL)
    return shrink, nn.functional.interpolate(torch.eye(size // _CELL)[None], size, mode="linear")[0]


class LocalContrast(nn.Module):
    """Takes off the local mean, and divides by the local mean deviation.

    As matrix products, which the engines run in a fiftieth of the time of pooling and resizing.
    """

    shrink_rows: Tensor
    spread_rows: Tensor
    shrink_colours: Tensor
    spread_colours: Tensor
    shrink_greys: Tensor
    spread_greys: Tensor

    def __init__(self) -> None:
        super().__init__()
        shrink_down, spread_down = _shrink_and_spread(VIEW_HEIGHT)
        shrink, spread = _shrink_and_spread(VIEW_WIDTH)
        matrices = {
            "shrink_rows": shrink_down.T,
            "spread_rows": spread_down.T,
            "shrink_colours": torch.kron(shrink, torch.eye(3)),
            "spread_colours": torch.kron(spread, torch.eye(3)),
            "shrink_greys": torch.kron(shrink, torch.full((3, 1), 1 / 3)),
            "spread_greys": torch.kron(spread, torch.ones(1, 3)),
        }
        for name, matrix in matrices.items():
            self.register_buffer(name, matrix.contiguous(), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """[N,3,H,W] in and out, with the channels last in memory."""
        rows = images.permute(0, 2, 3, 1).flatten(2)
        with torch.autocast("cuda" if images.is_cuda else "cpu", enabled=False):
            means = self.shrink_rows @ rows @ self.shrink_colours
            detail = rows - self.spread_rows @ (means @ self.spread_colours)
            deviations = self.shrink_rows @ detail.abs() @ self.shrink_greys + _FLOOR
            evened = detail / (self.spread_rows @ (deviations @ self.spread_greys))
        return evened.view(-1, VIEW_HEIGHT, VIEW_WIDTH, 3).permute(0, 3, 1, 2)
