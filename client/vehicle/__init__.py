"""The vehicle's loop: a camera and a speed in, commands that expire out."""

from .cameras import open_camera
from .loop import Order, steer_vehicle
from .outlets import open_outlet
from .speeds import open_speed

__all__ = ["Order", "open_camera", "open_outlet", "open_speed", "steer_vehicle"]
