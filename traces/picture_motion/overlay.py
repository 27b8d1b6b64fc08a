"""What is fixed to the camera, such as a caption, a bonnet or a windscreen's edge."""

import cv2
import numpy as np

from ...runtime.arrays import Pixels
from ..trace import Trace
from .tracking import Greys

_LOOKS = 32
_MIN_SLOPE = 3.0  # grey levels a pixel
_STEADY = 0.6  # of the frames show it
_REACH = (19, 31)  # pixels down and across: a window's width, and a caption's changing digits
_MAX_SHARE = 0.85  # more than this is a view that never changes


def find_overlay(trace: Trace) -> Pixels | None:
    """At the size at which frames are followed: 1 near edges that never move, and else 0."""
    usable = np.flatnonzero(trace.motion.usable)
    if len(usable) < _LOOKS:
        return None
    entries = usable[np.linspace(0, len(usable) - 1, _LOOKS).astype(int)]
    frames = Greys(trace.camera).read(trace, entries)
    # Only upright edges hide a turn, and a level one may be the horizon.
    slopes = np.array([cv2.Sobel(frame, cv2.CV_32F, 1, 0, scale=1 / 8) for frame in frames])
    fixed = np.maximum((slopes > _MIN_SLOPE).mean(0), (slopes < -_MIN_SLOPE).mean(0)) > _STEADY
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(fixed.astype(np.uint8))
    specks = boxes[labels, cv2.CC_STAT_AREA] < 4
    overlay = cv2.dilate((fixed & ~specks).astype(np.uint8), np.ones(_REACH, np.uint8))
    return overlay if 0 < overlay.mean() < _MAX_SHARE else None
