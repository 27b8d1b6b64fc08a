"""From a run to a bundle: ONNX, lower precisions, and the gate. Needs the `train` extra."""

from .assembly import Variants
from .bundling import bundle_of, export_onnx, export_run, export_untrained
from .conventions import Conventions
from .handling import Handling
from .tensor_rt import TensorRtTarget

__all__ = [
    "Conventions",
    "Handling",
    "TensorRtTarget",
    "Variants",
    "bundle_of",
    "export_onnx",
    "export_run",
    "export_untrained",
]
