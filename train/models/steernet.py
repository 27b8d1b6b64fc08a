"""Our own network: small enough to learn in minutes on two cores."""

from .cnn import convolutions
from .registry import Architecture, register

_LAYERS = ((16, 4, 2), (32, 3, 2), (64, 3, 2), (64, 3, 2), (64, 3, 1))

register(
    Architecture("steernet", "cnn", lambda dropout: convolutions(_LAYERS, dropout), head_width=64)
)
