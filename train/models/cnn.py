"""The paper's baseline, and the plain stack of convolutions that it is made of."""

from collections.abc import Sequence

from torch import nn

from .registry import Architecture, register


def convolutions(layers: Sequence[tuple[int, int, int]], dropout: float) -> nn.Module:
    """Each layer is (filters, kernel, stride), with batch norm and ReLU."""
    stack, channels = nn.Sequential(), 3
    for filters, kernel, stride in layers:
        convolution = nn.Conv2d(channels, filters, kernel, stride, (kernel - 1) // 2, bias=False)
        stack.extend(
            [convolution, nn.BatchNorm2d(filters), nn.ReLU(inplace=True), nn.Dropout(dropout)]
        )
        channels = filters
    return stack


_LAYERS = ((64, 5, 2), (128, 3, 2), (128, 3, 1), (256, 3, 2), (256, 3, 1), (512, 3, 2), (512, 3, 1))

register(
    Architecture(
        "cnn", "cnn", lambda dropout: convolutions(_LAYERS, dropout), paper_name="CNN baseline"
    )
)
