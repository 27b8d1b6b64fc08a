"""Paths on the road, in a camera's pictures. `to_frame` maps a picture's pixels to the camera's."""

import cv2
import numpy as np

from .arrays import Floats, Indices, Pixels
from .camera import Camera
from .command import Points
from .poses import Pose

HALF_WIDTH = 0.8  # m, of a road car
BLUE, ORANGE, WHITE = (40, 200, 255), (255, 150, 20), (255, 255, 255)
SHIFT = 4  # binary places that OpenCV's drawing is given


def path_edges(
    camera: Camera, path: Pose, half_width: float, to_frame: Floats | None = None
) -> list[Floats]:
    """The pixels [N,2] of the left and the right edge of a band along `path`."""
    zeros = np.zeros(len(path.x))
    edges = (path.then(Pose(zeros, zeros + side, zeros)) for side in (half_width, -half_width))
    return [camera.project(edge.x, edge.y, to_frame) for edge in edges]


def path_points(camera: Camera, path: Points | Floats, to_frame: Floats | None = None) -> Floats:
    """The pixels [N,2] of the points that a network predicted."""
    ahead, left = np.array(path, np.float64).T
    return camera.project(ahead, left, to_frame)


def fixed_point(pixels: Floats) -> Indices:
    return np.asarray(np.round(pixels.clip(-1e4, 1e4) * 2**SHIFT), np.int32)


def draw_path(picture: Pixels, edges: list[Floats], opacity: float = 0.0) -> None:
    left, right = map(fixed_point, edges)
    band = cv2.fillPoly(picture.copy(), [np.vstack([left, right[::-1]])], BLUE, cv2.LINE_AA, SHIFT)
    cv2.addWeighted(band, opacity, picture, 1 - opacity, 0, picture)
    cv2.polylines(picture, [left, right], False, BLUE, 1, cv2.LINE_AA, SHIFT)


def draw_region(picture: Pixels, camera: Camera) -> None:
    """Frames the model's region, in a picture of the whole frame."""
    roi, zoom = camera.region_of_interest, picture.shape[1] / camera.width
    first, last = np.round(zoom * np.array([[roi.left, roi.top], [roi.right, roi.bottom]])).astype(
        int
    )
    cv2.rectangle(picture, first, last, WHITE)


def write_on(picture: Pixels, text: str, corner: tuple[int, int], size: float) -> None:
    cv2.putText(picture, text, corner, cv2.FONT_HERSHEY_SIMPLEX, size, WHITE, 1, cv2.LINE_AA)
