"""The architectures. Each file's backbones register themselves."""

from . import cnn, convolutional, patch_based, steernet
from .network import SteeringNetwork
from .registry import ARCHITECTURES, Architecture, find_architecture, find_architectures

__all__ = [
    "ARCHITECTURES",
    "Architecture",
    "SteeringNetwork",
    "cnn",
    "convolutional",
    "find_architecture",
    "find_architectures",
    "patch_based",
    "steernet",
]
