"""Names for the array types that cross module boundaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# uint8 pixels. OpenCV's stubs return a wider type, so the element type is left open.
Pixels = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Outputs = dict[str, Floats]  # a model's, by name; each has a row for each view
