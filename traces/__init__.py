"""Drives on disk, in VISTA's format, and the cache of their decoded frames."""

from .cache import FrameCache, frame_caches
from .trace import Trace, find_traces, read_trace

__all__ = ["FrameCache", "Trace", "find_traces", "frame_caches", "read_trace"]
