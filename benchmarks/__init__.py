"""Measuring a served bundle: closed loop and latency."""

from .closed_loop import Drive, DriveResult, drive
from .latency import LatencyResult, measure_latency
from .report import write_report
from .target import open_target

__all__ = [
    "Drive",
    "DriveResult",
    "LatencyResult",
    "drive",
    "measure_latency",
    "open_target",
    "write_report",
]
