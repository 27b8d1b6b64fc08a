"""The architectures. A family is one file, whose backbones register themselves."""

from . import cnn, steernet, timm_families
from .network import SteeringNetwork
from .registry import ARCHITECTURES, Architecture, find_architecture

__all__ = [
    "ARCHITECTURES",
    "Architecture",
    "SteeringNetwork",
    "cnn",
    "find_architecture",
    "steernet",
    "timm_families",
]
