"""From a run to a bundle: ONNX, lower precisions, and the gate. Needs the `train` extra."""

from .bundling import export_onnx, export_run, export_untrained
from .conventions import Conventions

__all__ = ["Conventions", "export_onnx", "export_run", "export_untrained"]
