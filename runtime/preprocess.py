"""The one path from a camera frame to the model's view."""

import math
from typing import Literal

import cv2
import numpy as np

from .arrays import Pixels
from .camera import VIEW_HEIGHT, VIEW_SHAPE, VIEW_WIDTH, Camera
from .errors import FrameError

Channels = Literal["rgb", "bgr"]


def check_frame_size(width: int, height: int, camera: Camera) -> None:
    """Accept the camera's shape at any scale, to the nearest pixel, or the view's own size."""
    if (height, width) == (VIEW_HEIGHT, VIEW_WIDTH):
        return
    roi = camera.region_of_interest
    scale = width / camera.width
    if abs(height - camera.height * scale) > 1:
        raise FrameError(
            f"The frame is {width}×{height} (width×height), but the model's camera is "
            f"{camera.width}×{camera.height}. Send that camera's whole frame, at any scale, "
            f"or its region of interest at {VIEW_WIDTH}×{VIEW_HEIGHT}."
        )
    if roi.width * scale < min(roi.width, VIEW_WIDTH) / 2:
        raise FrameError(
            f"A {width}×{height} frame is too small to show the road. Send it at least "
            f"{math.ceil(camera.width * min(1, VIEW_WIDTH / roi.width) / 2)} pixels wide."
        )


def preprocess(frame: Pixels, camera: Camera, channels: Channels) -> Pixels:
    """Crop to the region of interest and resize: uint8 48×160×3, RGB."""
    if not isinstance(frame, np.ndarray):
        raise FrameError(f"A frame must be a NumPy array, not {type(frame).__name__}.")
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3:
        raise FrameError(
            f"A frame must be uint8 with shape (height, width, 3), not {frame.dtype} {frame.shape}."
        )
    view = frame
    if frame.shape != VIEW_SHAPE:
        height, width = frame.shape[:2]
        check_frame_size(width, height, camera)
        roi = camera.region_of_interest
        down, across = height / camera.height, width / camera.width
        rows = slice(round(roi.top * down), round(roi.bottom * down))
        columns = slice(round(roi.left * across), round(roi.right * across))
        view = shrink(frame[rows, columns], VIEW_WIDTH, VIEW_HEIGHT)
    elif channels == "rgb":
        return frame.copy()  # contiguous, and safe from a camera that reuses its buffer
    return cv2.cvtColor(view, cv2.COLOR_BGR2RGB) if channels == "bgr" else view


def shrink(image: Pixels, width: int, height: int) -> Pixels:
    # Area averaging: cheaper filters alias, which makes far lane markings flicker.
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
