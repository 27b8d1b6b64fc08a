"""Finding corners in small grey frames, and following them into another frame."""

from collections.abc import Iterator

import cv2
import numpy as np

from ...runtime.arrays import Floats, Indices, Pixels
from ...runtime.camera import Camera
from ..trace import Trace
from ..video import read_greys

_WIDTH = 320  # pixels, at most
_BORDER = 4  # pixels
_COLUMNS = 14
SMALLEST = 48  # pixels of a frame's width and height


class Greys:
    """A camera's frames at the size at which they are followed."""

    def __init__(self, camera: Camera) -> None:
        self.camera, self.zoom = camera, max(camera.width / _WIDTH, 1.0)
        self.size = round(camera.width / self.zoom), round(camera.height / self.zoom)
        self.pixel = self.zoom / camera.fx  # per metre ahead

    def read(self, trace: Trace, entries: Indices) -> Iterator[Pixels]:
        return read_greys(trace, trace.motion.frame_numbers[entries], self.size)

    def from_frame(self, pixels: Floats) -> Floats:
        return (pixels + 0.5) / self.zoom - 0.5

    def rays(self, points: Floats) -> Floats:
        """To the left and up, per metre ahead in the vehicle's axes."""
        to_ray = self.camera.pixel_to_ray()
        rays = self.camera.undistorted((points + 0.5) * self.zoom - 0.5) @ to_ray[:, :2].T
        rays += to_ray[:, 2]
        return np.asarray(rays[..., 1:] / np.maximum(rays[..., :1], 0.1), np.float32)


def corners(grey: Pixels, rows: int, overlay: Pixels | None) -> Floats:
    """The best in each cell of a grid, so that no single tree holds them all. NaN under the overlay."""
    half = _BORDER // 2
    strength = cv2.cornerMinEigenVal(np.ascontiguousarray(grey[::2, ::2]), 5)
    if overlay is not None:
        strength[overlay[: len(grey) : 2, ::2] > 0] = -1
    strength = strength[half:, half:-half]
    height, width = len(strength) // rows, strength.shape[1] // _COLUMNS
    left = (strength.shape[1] - _COLUMNS * width) // 2
    cells = strength[: rows * height, left : left + _COLUMNS * width]
    cells = cells.reshape(rows, height, _COLUMNS, width).swapaxes(1, 2)
    down, across = np.divmod(cells.reshape(rows, _COLUMNS, -1).argmax(axis=2), width)
    across += left + width * np.arange(_COLUMNS)
    down += height * np.arange(rows)[:, None]
    points = np.stack([across, down], axis=-1).astype(np.float32) * 2 + _BORDER
    points[strength[down, across] == -1] = np.nan
    return points.reshape(-1, 2)


def contrasts(grey: Pixels, points: Floats, window: int) -> Floats:
    """Around each point: the squared grey levels that a pixel's step changes, in its weaker direction."""
    columns, rows = np.nan_to_num(points).astype(int).T
    # OpenCV divides each slope by half of the range of grey levels.
    found = cv2.cornerMinEigenVal(grey, window)[rows, columns] * (255 / 2) ** 2
    return np.where(np.isnan(points[:, 0]), 0.0, found)


def followed(
    before: Pixels, after: Pixels, points: Floats, window: int, guesses: Floats | None = None
) -> Floats:
    """Where the points are in `after`; NaN for those that are lost. Good `guesses` halve the work."""
    starts = points if guesses is None else guesses
    alive, ends = np.flatnonzero(np.isfinite(starts[:, 0])), np.full_like(points, np.nan)
    if len(alive):
        moved, found, _ = cv2.calcOpticalFlowPyrLK(
            before,
            after,
            points[alive],
            starts[alive],
            winSize=(window, window),
            maxLevel=3 if guesses is None else 1,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 0.015),
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        inside = (moved >= _BORDER - 1) & (moved < np.array(after.shape[::-1]) - _BORDER)
        kept = (found[:, 0] > 0) & inside.all(axis=1)
        ends[alive[kept]] = moved[kept]
    return ends
