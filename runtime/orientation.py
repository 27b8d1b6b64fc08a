"""Cameras store a picture as their sensor lay, with a tag that says how to stand it upright."""

from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from .arrays import Pixels

if TYPE_CHECKING:
    import av


class Orientation(NamedTuple):
    """What to do to the stored picture, in this order."""

    transpose: bool = False
    flip: bool = False  # top for bottom
    mirror: bool = False  # left for right

    @classmethod
    def of_exif(cls, value: object) -> "Orientation":
        return cls(value in (5, 6, 7, 8), value in (3, 4, 7, 8), value in (2, 3, 6, 7))

    @classmethod
    def of_video(cls, frame: "av.VideoFrame") -> "Orientation":
        """From the whole display matrix: its angle alone takes a mirror for half a turn."""
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
            return cls()
        # The stored point (x, y) is shown at (ax + cy, bx + dy).
        a, b, _, c, d, *_ = np.frombuffer(bytes(matrix), np.int32).tolist()
        return cls(True, b < 0, c < 0) if abs(b) > abs(a) else cls(False, d < 0, a < 0)

    def upright(self, pixels: Pixels) -> Pixels:
        if self.transpose:
            pixels = cv2.transpose(pixels)
        if self.flip:
            pixels = cv2.flip(pixels, 0)
        return cv2.flip(pixels, 1) if self.mirror else pixels
