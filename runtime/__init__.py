"""Running a bundle: preprocessing, engines, safety rules and `Pilot`. Never imports torch."""

from .bundle import Bundle
from .camera import Camera, Region, Vehicle
from .command import Command, Status
from .driver import Deployment, Driver
from .errors import (
    BundleError,
    EngineError,
    FrameError,
    RunError,
    ServiceError,
    SteerlineError,
    TraceError,
)
from .pilot import Pilot
from .preprocess import preprocess

__all__ = [
    "Bundle",
    "BundleError",
    "Camera",
    "Command",
    "Deployment",
    "Driver",
    "EngineError",
    "FrameError",
    "Pilot",
    "Region",
    "RunError",
    "ServiceError",
    "Status",
    "SteerlineError",
    "TraceError",
    "Vehicle",
    "preprocess",
]
