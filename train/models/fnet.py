"""FNet: a mixer whose token mixing is a 2-D Fourier transform, with no parameters."""

import math

import torch
from torch import Tensor, nn


class FourierMixing(nn.Module):
    """The real part of the transform, as constant matrix products: few engines have a DFT operator."""

    token_waves: Tensor
    feature_waves: Tensor

    def __init__(self, tokens: int, features: int) -> None:
        super().__init__()
        (cos, sin), feature_waves = _waves(tokens), _waves(features)
        self.register_buffer(
            "token_waves", torch.stack([cos, -sin], 1).flatten(0, 1), persistent=False
        )
        self.register_buffer("feature_waves", torch.cat(feature_waves), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        # cos·X·cos − sin·X·sin, with each token's two halves side by side.
        halves = (self.token_waves @ tokens).reshape(-1, tokens.shape[1], 2 * tokens.shape[2])
        return halves @ self.feature_waves


def _waves(size: int) -> tuple[Tensor, Tensor]:
    steps = torch.arange(size, dtype=torch.float64)
    angles = torch.outer(steps, steps) * (2 * math.pi / size)
    return (angles.cos() / math.sqrt(size)).float(), (angles.sin() / math.sqrt(size)).float()


class FourierBlock(nn.Module):
    """Takes the place of timm's MixerBlock, whose other arguments it ignores."""

    def __init__(self, dim: int, seq_len: int, *_: object, **__: object) -> None:
        super().__init__()
        self.mixing = nn.Sequential(nn.LayerNorm(dim), FourierMixing(seq_len, dim))
        self.mlp = nn.Sequential(
            nn.LayerNorm(dim),
            nn.Linear(dim, 4 * dim),
            nn.GELU(),
            nn.Dropout(0.0),
            nn.Linear(4 * dim, dim),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        mixed = tokens + self.mixing(tokens)
        fed_forward: Tensor = mixed + self.mlp(mixed)
        return fed_forward
