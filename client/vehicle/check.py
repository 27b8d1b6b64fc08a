"""One picture that shows a wrong camera or crop before the car moves."""

import cv2
import numpy as np

from ...runtime.arrays import Pixels
from ...runtime.camera import VIEW_HEIGHT, VIEW_WIDTH, Camera
from ...runtime.preprocess import preprocess

_SCALE, _GAP = 3, 12
_GUIDE = (40, 200, 255)
_HALF_LANE = 1.8  # m


def comparison(frame: Pixels, training_view: Pixels, camera: Camera, scale: float = 1.0) -> Pixels:
    """The live view beside a training view, above the whole frame. All are RGB."""
    live, known = (
        _titled(_with_guides(view, camera, scale), title)
        for view, title in (
            (preprocess(frame, camera, "rgb"), "Live: what the model would see"),
            (training_view, "Training: what it has seen"),
        )
    )
    views = np.hstack([live, np.zeros((len(live), _GAP, 3), np.uint8), known])
    zoom, roi = views.shape[1] / camera.width, camera.region_of_interest
    whole = cv2.resize(frame, (views.shape[1], round(camera.height * zoom)))
    corners = np.round(np.array([[roi.left, roi.top], [roi.right, roi.bottom]]) * zoom)
    cv2.rectangle(
        whole, corners[0].astype(int).tolist(), corners[1].astype(int).tolist(), _GUIDE, 2
    )
    size = f"{frame.shape[1]}x{frame.shape[0]}"
    return np.vstack([views, _titled(whole, f"The whole {size} frame, and its crop")])


def _with_guides(view: Pixels, camera: Camera, scale: float) -> Pixels:
    """Where a straight lane's edges would lie, if the camera is mounted as it was in training."""
    picture = cv2.resize(view, (VIEW_WIDTH * _SCALE, VIEW_HEIGHT * _SCALE))
    for side in (_HALF_LANE, -_HALF_LANE):
        ahead = scale * np.geomspace(2, 500, 30)
        edge = camera.project(ahead, np.full(len(ahead), scale * side), camera.view_to_frame())
        points = np.round((edge + 0.5) * _SCALE).astype(np.int32)
        cv2.polylines(picture, [points], False, _GUIDE, 1, cv2.LINE_AA)
    return picture


def _titled(picture: Pixels, title: str) -> Pixels:
    bar = np.zeros((30, picture.shape[1], 3), np.uint8)
    cv2.putText(bar, title, (6, 21), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255,) * 3, 1, cv2.LINE_AA)
    return np.vstack([bar, picture])
