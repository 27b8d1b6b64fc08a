"""Writing a trace in VISTA's format."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from ..runtime.arrays import Floats, Pixels
from ..runtime.camera import Camera, Vehicle
from .params import write_params
from .trace import FRAMES_FILE, IMU_COLUMNS, IMU_FILE, PARAMS_FILE, SPEED_FILE, VIDEO_FILE

_QUANTISER = "2"  # of 1 to 31; fine enough to keep far lane markings and sensor noise


def write_trace(
    folder: Path,
    camera: Camera,
    vehicle: Vehicle,
    times: Floats,
    speeds: Floats,
    yaw_rates: Floats,
    frames: Iterable[Pixels],
) -> None:
    """One time, speed, yaw rate and RGB frame for each entry."""
    write_params(folder / PARAMS_FILE, camera, vehicle)
    write_tables(folder, times, speeds, yaw_rates)
    write_video(folder, (camera.width, camera.height), times, frames)


def write_tables(folder: Path, times: Floats, speeds: Floats, yaw_rates: Floats) -> None:
    imu = np.zeros((len(times), len(IMU_COLUMNS)))
    for name, values in (("time", times), ("az", 9.81), ("rz", yaw_rates), ("qw", 1.0)):
        imu[:, IMU_COLUMNS.index(name)] = values
    for name, header, table in (
        (FRAMES_FILE, "#frame_num,ros_time", np.stack([np.arange(len(times)), times], axis=1)),
        (SPEED_FILE, "time,speed", np.stack([times, speeds], axis=1)),
        (IMU_FILE, ",".join(IMU_COLUMNS), imu),
    ):
        np.savetxt(folder / name, table.round(6), "%.16g", ",", header=header, comments="")


def write_video(
    folder: Path, size: tuple[int, int], times: Floats, frames: Iterable[Pixels]
) -> None:
    """The first few `times` will do: they only set the rate at which a player shows it."""
    rate = Fraction(1 / float(np.median(np.diff(times)))).limit_denominator(100)
    with av.open(str(folder / VIDEO_FILE), "w") as container:
        stream = container.add_stream("mpeg4", rate, {"qmin": _QUANTISER, "qmax": _QUANTISER})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = *size, "yuv420p"
        codec.thread_count = 1  # the same bytes on any number of cores
        for frame in frames:
            container.mux(stream.encode(_picture(frame)))
        container.mux(stream.encode())


def _picture(frame: Pixels) -> av.VideoFrame:
    if frame.shape[0] % 2 or frame.shape[1] % 2:
        return av.VideoFrame.from_ndarray(frame, "rgb24")
    # OpenCV converts ten times faster than the encoder would, but only even sizes.
    planar: Pixels = cv2.cvtColor(frame, cv2.COLOR_RGB2YUV_I420)
    return av.VideoFrame.from_numpy_buffer(planar, "yuv420p")
