"""Measuring a served bundle: closed loop and latency."""

from .closed_loop import DriveResult, drive
from .latency import LatencyResult, measure_latency
from .target import open_target

__all__ = ["DriveResult", "LatencyResult", "drive", "measure_latency", "open_target"]
