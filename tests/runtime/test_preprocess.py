import cv2
import numpy as np
import pytest

from steerline.runtime import FrameError, preprocess
from steerline.runtime.camera import wide_camera

CAMERA = wide_camera()  # its region of interest is 480×144: three pixels to one


@pytest.fixture
def frame():
    return np.random.default_rng(0).integers(0, 256, (600, 960, 3), np.uint8)


def test_the_view_is_the_block_mean_of_the_region(frame):
    expected = frame[280:424, 240:720].reshape(48, 3, 160, 3, 3).mean(axis=(1, 3))
    assert np.abs(preprocess(frame, CAMERA, "rgb") - expected).max() <= 0.51


def test_any_scale_and_either_channel_order_give_the_same_view(frame):
    view = preprocess(frame, CAMERA, "rgb")
    doubled = cv2.resize(frame, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    np.testing.assert_array_equal(preprocess(doubled[..., ::-1], CAMERA, "bgr"), view)
    np.testing.assert_array_equal(preprocess(view, CAMERA, "rgb"), view)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.zeros((480, 640, 3), np.uint8), "640×480.*960×600"),
        (np.zeros((960, 600, 3), np.uint8), "600×960"),
        (np.zeros((0, 0, 3), np.uint8), "0×0"),
        (np.zeros((600, 960), np.uint8), "shape"),
        (np.zeros((600, 960, 3), np.float32), "uint8"),
        (np.zeros((10, 16, 3), np.uint8), "at least 160 pixels"),
        (None, "NumPy array"),
    ],
)
def test_a_frame_that_is_not_the_cameras_is_refused(bad, message):
    with pytest.raises(FrameError, match=message):
        preprocess(bad, CAMERA, "rgb")
