"""From a run to a bundle: ONNX, lower precisions, and the gate. Needs the `train` extra."""

from .bundling import export_onnx, export_run, export_untrained
from .conventions import Conventions
from .tensor_rt import TensorRtTarget

__all__ = ["Conventions", "TensorRtTarget", "export_onnx", "export_run", "export_untrained"]
