"""The steering service."""

from .launch import served
from .settings import ServiceSettings

__all__ = ["ServiceSettings", "served"]
