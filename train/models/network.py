"""A backbone made into a steering network: raw pixels in, arcs to the road ahead out."""

import contextlib

import torch
from torch import Tensor, nn

from ...runtime.arrays import Floats, Pixels
from ...runtime.camera import VIEW_HEIGHT, VIEW_WIDTH
from ...runtime.errors import RunError, SettingError
from ...runtime.wording import first_line
from ..machine import mixed_precision
from ..recipe import Recipe
from .local_contrast import LocalContrast
from .registry import ARCHITECTURES, Architecture
from .trim import trim_padding_taps

_VARIANCE_FLOOR = 1.0  # grey levels squared; keeps a flat image from being blown up into noise


def normalise(image: Tensor) -> Tensor:
    """uint8 [N,H,W,3] to float [N,3,H,W], each image with mean 0 and variance 1."""
    pixels = image.to(torch.float32).flatten(1)
    standard = nn.functional.layer_norm(pixels, pixels.shape[1:], eps=_VARIANCE_FLOOR)
    return standard.view(-1, VIEW_HEIGHT, VIEW_WIDTH, 3).permute(0, 3, 1, 2)


def _pretrained(architecture: Architecture, dropout: float) -> nn.Module:
    if architecture.build_pretrained is None:
        raise RunError(f"timm has no weights for {architecture.name}. Leave out --pretrained.")
    try:
        return architecture.build_pretrained(dropout)
    except OSError as problem:
        raise RunError(
            f"The weights of {architecture.name} could not be fetched: {first_line(problem)}. "
            "Check the connection to huggingface.co, or leave out --pretrained."
        ) from None


class _MeanOverPlaces(nn.Module):
    """Makes the last layer average over places, as pooling does.

    Adam moves every weight alike, so a sum over them would jump that many times further each step.
    """

    share: Tensor

    def __init__(self, places: int) -> None:
        super().__init__()
        self.register_buffer("share", torch.tensor(1 / places))

    def forward(self, features: Tensor) -> Tensor:
        return features * self.share


class SteeringNetwork(nn.Module):
    curvature_scale: Tensor  # 1/m per unit of the head's output, so that the head works near 1
    arc_spreads: Tensor  # of each arc's labels, as a share of that

    def __init__(
        self, architecture: Architecture, recipe: Recipe, *, pretrained: bool = False
    ) -> None:
        """`pretrained` downloads timm's weights, which only the start of a run needs."""
        super().__init__()
        local = architecture.completed(recipe).local_contrast
        self.local_contrast = LocalContrast() if local else nn.Identity()
        self.pool = nn.AdaptiveAvgPool2d(1) if recipe.head == "pooled" else nn.Identity()
        blank = torch.zeros(1, 3, VIEW_HEIGHT, VIEW_WIDTH)
        try:
            self.backbone = (
                _pretrained(architecture, recipe.dropout)
                if pretrained
                else architecture.build(recipe.dropout)
            )
            trim_padding_taps(self.backbone.eval(), blank)
            with torch.no_grad():
                channels, rows, columns = self.pool(self.backbone(blank)).shape[1:]
        except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as problem:
            if architecture.name in ARCHITECTURES and not pretrained:
                raise
            cure = ", or leave out --pretrained" if pretrained else ""
            raise SettingError(
                f"{architecture.name} cannot be built for {VIEW_HEIGHT}×{VIEW_WIDTH} views, with no head: "
                f"{first_line(problem)}. Choose another --arch{cure}."
            ) from None
        self.backbone.train()
        self.hidden = nn.Sequential()
        width = channels * rows * columns
        if architecture.head_width:
            self.hidden = nn.Sequential(nn.Linear(width, architecture.head_width), nn.ReLU())
        elif rows * columns > 1:
            self.hidden = nn.Sequential(_MeanOverPlaces(rows * columns))
        self.dropout = nn.Dropout(recipe.dropout)
        self.arc_lengths, self.steering_arc = recipe.arc_lengths, recipe.steering_arc
        arcs = len(self.arc_lengths)
        self.output = nn.Linear(architecture.head_width or width, arcs)
        self.register_buffer("curvature_scale", torch.tensor(0.01))
        self.register_buffer("arc_spreads", torch.ones(arcs), persistent=arcs > 1)

    @property
    def arc_scales(self) -> Tensor:
        return self.curvature_scale * self.arc_spreads

    def forward(self, image: Tensor) -> Tensor:
        """Curvatures [N, arcs]."""
        return self.arcs(self.features(image))

    def features(self, image: Tensor) -> Tensor:
        maps: Tensor = self.backbone(self.local_contrast(normalise(image)))
        return maps

    def arcs(self, features: Tensor) -> Tensor:
        # Channels last is how they already lie in memory.
        hidden = self.dropout(self.hidden(self.pool(features).permute(0, 2, 3, 1).flatten(1)))
        # In float32, since bf16 would round the answer.
        with torch.autocast("cuda" if features.is_cuda else "cpu", enabled=False):
            curvatures: Tensor = self.output(hidden.float()) * self.arc_scales
        return curvatures

    def predict(self, views: Pixels, *, quick: bool = False) -> Floats:
        """The `curvature` of each view."""
        return self.predict_arcs(views, quick=quick)[:, self.steering_arc]

    def predict_arcs(self, views: Pixels, *, quick: bool = False) -> Floats:
        """In evaluation mode. `quick` allows the mixed precision that training uses."""
        device, was_training = self.curvature_scale.device, self.training
        self.eval()
        with torch.no_grad(), mixed_precision(device) if quick else contextlib.nullcontext():
            batches = torch.from_numpy(views).to(device).split(512 if device.type == "cuda" else 64)
            curvatures = torch.cat([self(batch) for batch in batches]).cpu().numpy()
        self.train(was_training)
        return curvatures

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())
