"""From a run to a bundle: ONNX, lower precisions, and the gate. Needs the `train` extra."""

from .bundling import export_run, export_untrained

__all__ = ["export_run", "export_untrained"]
