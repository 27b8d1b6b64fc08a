"""Measuring a served bundle: closed loop and latency."""

from .driving.closed_loop import Drive, DriveResult, drive
from .driving.release import ReleaseCheck, check_release
from .driving.report import write_report
from .target import open_target
from .timing.latency import LatencyResult, measure_latency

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
