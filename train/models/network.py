"""A backbone made into a steering network: raw pixels in, curvature out."""

import torch
from torch import Tensor, nn

from ...runtime.camera import VIEW_HEIGHT, VIEW_WIDTH
from ..recipe import Recipe
from .registry import Architecture
from .trim import trim_padding_taps

_VARIANCE_FLOOR = 1.0  # grey levels squared; keeps a flat image from being blown up into noise


def normalise(image: Tensor) -> Tensor:
    """uint8 [N,H,W,3] to float [N,3,H,W], each image with mean 0 and variance 1."""
    pixels = image.to(torch.float32).flatten(1)
    standard = nn.functional.layer_norm(pixels, pixels.shape[1:], eps=_VARIANCE_FLOOR)
    return standard.view(-1, VIEW_HEIGHT, VIEW_WIDTH, 3).permute(0, 3, 1, 2)


class SteeringNetwork(nn.Module):
    curvature_scale: Tensor  # 1/m per unit of the head's output, so that the head works near 1

    def __init__(self, architecture: Architecture, recipe: Recipe) -> None:
        super().__init__()
        self.backbone = architecture.build(recipe.dropout)
        self.pool = nn.AdaptiveAvgPool2d(1) if recipe.head == "pooled" else nn.Identity()
        blank = torch.zeros(1, 3, VIEW_HEIGHT, VIEW_WIDTH)
        trim_padding_taps(self.backbone.eval(), blank)
        with torch.no_grad():
            width = self.pool(self.backbone(blank)).numel()
        self.backbone.train()
        self.hidden = nn.Sequential()
        if architecture.head_width:
            self.hidden = nn.Sequential(nn.Linear(width, architecture.head_width), nn.ReLU())
        self.dropout = nn.Dropout(recipe.dropout)
        self.output = nn.Linear(architecture.head_width or width, 1)
        self.register_buffer("curvature_scale", torch.tensor(0.01))

    def forward(self, image: Tensor) -> Tensor:
        features = self.pool(self.backbone(normalise(image)))
        # Channels last is how they already lie in memory.
        hidden = self.dropout(self.hidden(features.permute(0, 2, 3, 1).flatten(1)))
        with torch.autocast(image.device.type, enabled=False):  # bf16 would round the answer
            curvature: Tensor = self.output(hidden.float()).squeeze(1) * self.curvature_scale
        return curvature

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())
