"""The service under faults, floods and long use, on loopback."""

from .endurance import Endurance, measure_endurance
from .faults import FaultResult, measure_faults
from .floods import FloodResult, measure_floods

__all__ = [
    "Endurance",
    "FaultResult",
    "FloodResult",
    "measure_endurance",
    "measure_faults",
    "measure_floods",
]
