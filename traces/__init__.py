"""Drives on disk, in VISTA's format, and the cache of their decoded frames."""

from .cache import FrameCache, frame_caches
from .trace import Places, Trace, as_paths, find_traces, read_trace

__all__ = ["FrameCache", "Places", "Trace", "as_paths", "find_traces", "frame_caches", "read_trace"]
