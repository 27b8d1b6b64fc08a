"""The paper's comparison of architectures, on deployed models. Needs the `train` and `peers` extras."""

from .conduct import conduct, estimate
from .protocol import PAPER_ARCHITECTURES, Protocol, named_protocol
from .results import Results, Row

__all__ = [
    "PAPER_ARCHITECTURES",
    "Protocol",
    "Results",
    "Row",
    "conduct",
    "estimate",
    "named_protocol",
]
