"""The steering service."""

from .launch import launched, served
from .settings import ServiceSettings

__all__ = ["ServiceSettings", "launched", "served"]
