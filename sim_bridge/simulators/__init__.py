"""Worlds to drive in. Each is a file that registers itself, and nothing else asks which it is."""

from . import fast, vista
from .base import SIMULATORS, Course, Setup, Simulator, open_simulator, register

__all__ = [
    "SIMULATORS",
    "Course",
    "Setup",
    "Simulator",
    "fast",
    "open_simulator",
    "register",
    "vista",
]
