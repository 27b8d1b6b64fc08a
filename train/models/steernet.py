"""Our own network: small enough to learn in minutes on two cores, and made at any width."""

from .cnn import convolutions
from .registry import Architecture, register, register_sizes

_LAYERS = (
    (1, 4, 2),
    (2, 3, 2),
    (4, 3, 2),
    (4, 3, 2),
    (4, 3, 1),
)  # filters in widths, kernel, stride
_WIDTHS = (8, 12, 16, 24, 32, 48, 64, 96)


def _steernet(name: str, width: int) -> Architecture:
    layers = [(filters * width, kernel, stride) for filters, kernel, stride in _LAYERS]
    return Architecture(
        name,
        "cnn",
        lambda dropout: convolutions(layers, dropout),
        head_width=64,
        own_rate=3e-3,
        local_contrast=True,
    )


register(_steernet("steernet", 16))
STUDENTS = register_sizes([_steernet(f"steernet-{width}", width) for width in _WIDTHS])
