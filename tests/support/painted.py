"""Traces of a painted road, made from first principles with none of the product's geometry."""

import math
import os
import subprocess
import sys
import time
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

WIDTH, HEIGHT, FOCAL, MOUNT = 320, 200, 160.0, 1.5
SPEED, RATE = 10.0, 15
HALF_LANE = 1.8
SHARED_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
needs_real_data = pytest.mark.skipif(
    not SHARED_DATA.is_dir(), reason="the real recordings are not in ../shared/data"
)

PARAMS = """<?xml version="1.0"?>
<VISTA>
  <VEHICLE><PROPERTY Name="Wheelbase" Value="2.5"/>
  <PROPERTY Name="Steering coefficient" Value="15"/></VEHICLE>
  <SENSORS><CAMERA Name="camera_front">
    <PROPERTY Name="Quaternion" Value="0, 0, {z}, {w}"/>
    <PROPERTY Name="Position" Value="0, 1.5, 0"/>
    <PROPERTY Name="width" Value="320"/><PROPERTY Name="height" Value="200"/>
    <PROPERTY Name="fx" Value="160"/><PROPERTY Name="fy" Value="160"/>
    <PROPERTY Name="cx" Value="160"/><PROPERTY Name="cy" Value="100"/>
    <PROPERTY Name="roi" Value="{roi}"/>
  </CAMERA></SENSORS>
</VISTA>
"""


def winding(distance):
    return 0.014 * np.sin(distance / 23) * np.cos(distance / 61)


def centre_line(curvature, length):
    """x, y and heading every 10 cm."""
    along = np.arange(0, length + 80, 0.1)
    heading = np.cumsum(curvature(along) * np.ones_like(along)) * 0.1
    return np.cumsum(np.cos(heading)) * 0.1, np.cumsum(np.sin(heading)) * 0.1, heading


def paint(line, distance, offset=0.0, turn=0.0, pitch=0.0):
    """The RGB frame from `offset` m left of the centre line, turned left and pitched down."""
    at = round(distance * 10)
    x, y, heading = (values[at + 15 : at + 700 : 5] for values in line)
    own = line[2][at]
    car_x, car_y = line[0][at] - offset * math.sin(own), line[1][at] + offset * math.cos(own)
    frame = np.full((HEIGHT, WIDTH, 3), (60, 120, 50), np.uint8)
    frame[: round(100 - FOCAL * math.tan(pitch))] = (130, 170, 230)

    def edge(side):
        dx, dy = x - side * np.sin(heading) - car_x, y + side * np.cos(heading) - car_y
        ahead = dx * math.cos(own + turn) + dy * math.sin(own + turn)
        left = dy * math.cos(own + turn) - dx * math.sin(own + turn)
        depth = ahead * math.cos(pitch) + MOUNT * math.sin(pitch)
        down = MOUNT * math.cos(pitch) - ahead * math.sin(pitch)
        return np.stack([160 - FOCAL * left / depth, 100 + FOCAL * down / depth], axis=1)

    for right, left, colour in (
        (-2.4, 2.4, (80, 80, 85)),
        (-HALF_LANE - 0.12, -HALF_LANE + 0.12, (240, 240, 240)),
        (HALF_LANE - 0.12, HALF_LANE + 0.12, (230, 190, 40)),
    ):
        outline = np.concatenate([edge(right), edge(left)[::-1]])
        cv2.fillPoly(frame, [np.round(outline * 16).astype(np.int32)], colour, cv2.LINE_AA, 4)
    return frame


def write_trace(
    folder, length, curvature=winding, *, pitch=0.0, roi="104, 50, 170, 270", flat=False
):
    """`flat` replaces each frame by its mean colour."""
    folder.mkdir(parents=True)
    line = centre_line(curvature, length)
    numbers = np.arange(int(length / SPEED * RATE))
    times, distances = 1000 + numbers / RATE, numbers * SPEED / RATE
    with av.open(str(folder / "camera_front.avi"), "w") as container:
        stream = container.add_stream("ffv1", RATE, width=WIDTH, height=HEIGHT, pix_fmt="bgr0")
        for distance in distances:
            frame = paint(line, distance, pitch=pitch)
            if flat:
                frame[:] = frame.mean(axis=(0, 1))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    quaternion = {"z": -math.sin(pitch / 2), "w": math.cos(pitch / 2)}
    (folder / "params.xml").write_text(PARAMS.format(roi=roi, **quaternion))
    imu = np.zeros((len(times), 11))
    imu[:, 0], imu[:, 6] = times, curvature(distances) * SPEED
    for name, header, table in (
        ("camera_front", "#frame_num,ros_time", np.stack([numbers, times], axis=1)),
        ("speed", "time,speed", np.stack([times, np.full(len(times), SPEED)], axis=1)),
        ("imu", "time,ax,ay,az,rx,ry,rz,qx,qy,qz,qw", imu),
    ):
        np.savetxt(folder / f"{name}.csv", table, "%.12g", ",", header=header, comments="")
    return folder


def road_frame(distance=30.0, offset=0.0):
    return paint(centre_line(winding, distance + 10), distance, offset)


def squares(shift=0):
    """A view of nothing like a road."""
    rows, columns = np.mgrid[:48, :160]
    board = (rows // 12 + (columns + shift) // 12) % 2 * 255
    return np.repeat(board.astype(np.uint8)[..., None], 3, 2)


def command(program, *arguments, cwd=None, under=(), **environment):
    """Run an installed program as a user would."""
    return subprocess.run(
        [*under, Path(sys.executable).parent / program, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | environment,
        timeout=1500,
    )


class FakeClock:
    def __init__(self):
        self.time = 100.0

    def __call__(self):
        return self.time

    def sleep(self, seconds):
        self.time += seconds


def until(condition):
    """Waits for another thread or process. The limit only ends a test that would hang."""
    for _ in range(6000):
        if result := condition():
            return result
        time.sleep(0.01)
    raise AssertionError("it never happened")
