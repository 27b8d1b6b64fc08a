"""Measuring a served bundle: closed loop and latency."""

from .closed_loop import Drive, DriveResult, drive
from .latency import LatencyResult, measure_latency
from .release import ReleaseCheck, check_release
from .report import write_report
from .target import open_target

__all__ = [
    "Drive",
    "DriveResult",
    "LatencyResult",
    "ReleaseCheck",
    "check_release",
    "drive",
    "measure_latency",
    "open_target",
    "write_report",
]
