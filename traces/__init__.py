"""Drives on disk, in VISTA's format, and the cache of their decoded frames."""

from .cache import FrameCache
from .trace import Trace, find_traces, read_trace

__all__ = ["FrameCache", "Trace", "find_traces", "read_trace"]
