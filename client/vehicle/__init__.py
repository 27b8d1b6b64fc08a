"""The vehicle's loop: a camera and a speed in, commands that expire out; and its flight recorder."""

from .cameras import open_camera
from .check import write_check
from .loop import Order, steer_vehicle
from .outlets import open_outlet
from .recording import Recorder
from .speeds import open_speed

__all__ = [
    "Order",
    "Recorder",
    "open_camera",
    "open_outlet",
    "open_speed",
    "steer_vehicle",
    "write_check",
]
