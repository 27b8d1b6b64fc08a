"""VISTA itself, the `vista` package, as a Simulator. It runs in processes of its own."""

from .simulator import VistaSimulator, vista_obstacle
from .workarounds import mend_vista

__all__ = ["VistaSimulator", "mend_vista", "vista_obstacle"]
