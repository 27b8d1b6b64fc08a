"""`pilot` and import stand a tagged video upright, as ISO 14496-12 defines its matrix."""

import struct

import cv2
import numpy as np
import pytest
from logs import write_video
from painted import road_frame

from steerline.client.vehicle import open_camera
from steerline.runtime.camera import Camera, Region
from steerline.traces.importers import ImportOptions
from steerline.traces.importers.convert import read_log


@pytest.mark.parametrize(
    ("matrix", "stored"),
    [
        ((0, 1, -1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda frame: np.rot90(frame, 2)),
        ((0, -1, 1, 0), lambda frame: np.rot90(frame, 3)),
        ((-1, 0, 0, 1), np.fliplr),
    ],
    ids=["clockwise", "half a turn", "anticlockwise", "mirrored"],
)
def test_a_tagged_video_is_upright_for_both(tmp_path, matrix, stored):
    upright, path = road_frame(30, 0.8), tmp_path / "drive.mp4"
    write_video(path, [stored(upright).copy()] * 2, 20)
    data = bytearray(path.read_bytes())
    a, b, c, d = (each << 16 for each in matrix)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(data)
    lens = Camera(
        width=320,
        height=200,
        fx=160,
        fy=160,
        cx=160,
        cy=100,
        mount_height=1,
        region_of_interest=Region(0, 0, 9, 9),
    )
    with open_camera(str(path), lens) as camera:
        live = camera.take(5).pixels
    _, imported = next(read_log(path, ImportOptions()).frames)
    assert min(cv2.PSNR(live, upright), cv2.PSNR(imported, upright)) > 30
