"""The architectures. Each file's backbones register themselves."""

from . import cnn, convolutional, patch_based, steernet
from .network import SteeringNetwork
from .registry import ARCHITECTURES, Architecture, find_architecture

__all__ = [
    "ARCHITECTURES",
    "Architecture",
    "SteeringNetwork",
    "cnn",
    "convolutional",
    "find_architecture",
    "patch_based",
    "steernet",
]
