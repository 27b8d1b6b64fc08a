"""One picture that shows a wrong camera or crop before the car moves."""

from pathlib import Path

import cv2
import numpy as np

from ...runtime.arrays import Pixels
from ...runtime.camera import VIEW_HEIGHT, VIEW_WIDTH
from ...runtime.drawing import draw_path, draw_region, path_edges, write_on
from ...runtime.driver import Driver
from ...runtime.manifest import Manifest
from ...runtime.pictures import to_png
from ...runtime.poses import arc
from ...runtime.preprocess import preprocess
from ...runtime.storage import staged_file
from .cameras import FrameSource

_SIZE, _GAP = (3 * VIEW_WIDTH, 3 * VIEW_HEIGHT), 12
_HALF_LANE = 1.8  # m
_SETTLING_FRAMES = 15  # for a camera's exposure


def write_check(frames: FrameSource, driver: Driver, path: Path) -> None:
    """The live view beside a training view, above the whole frame."""
    frame = [each for _ in range(_SETTLING_FRAMES) if (each := frames.take(0.2))][-1].pixels
    manifest, camera = driver.deployment.manifest, driver.deployment.manifest.camera
    live = _with_guides(
        preprocess(frame, camera, "rgb"), manifest, "Live: what the model would see"
    )
    known = _with_guides(driver.training_view(), manifest, "Training: what it has seen")
    views = np.hstack([live, np.zeros((len(live), _GAP, 3), np.uint8), known])
    width = views.shape[1]
    whole = cv2.resize(frame, (width, round(camera.height * width / camera.width)))
    draw_region(whole, camera)
    title = f"The whole {frame.shape[1]}x{frame.shape[0]} frame, and its crop"
    with staged_file(path) as partial:
        partial.write_bytes(to_png(np.vstack([views, _titled(whole, title)])))


def _with_guides(view: Pixels, manifest: Manifest, title: str) -> Pixels:
    """Where a straight lane's edges would lie, if the camera is mounted as it was in training."""
    picture, camera, scale = cv2.resize(view, _SIZE), manifest.camera, manifest.vehicle.scale
    lane = arc(np.zeros(1), scale * np.geomspace(2, 500, 30))
    to_frame = camera.region_of_interest.from_picture(*_SIZE)
    draw_path(picture, path_edges(camera, lane, scale * _HALF_LANE, to_frame))
    return _titled(picture, title)


def _titled(picture: Pixels, title: str) -> Pixels:
    bar = np.zeros((30, picture.shape[1], 3), np.uint8)
    write_on(bar, title, (6, 21), 0.55)
    return np.vstack([bar, picture])
