"""ROS bags: a camera's images, with odometry, IMU, twist or Ackermann messages."""

import array
import operator
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ...runtime.arrays import Pixels
from ...runtime.errors import SettingError, TraceError
from .bags import Bag, find_bag, open_bag
from .calibration import Intrinsics
from .log import Log, Series
from .options import ImportOptions
from .pictures import sound_picture

# Each kind's fields for turning and speed. What was measured comes before what was commanded.
_MOTION = {
    "Odometry": ("twist.twist.angular.z", "twist.twist.linear.x"),
    "Imu": ("angular_velocity.z", ""),
    "TwistWithCovarianceStamped": ("twist.twist.angular.z", "twist.twist.linear.x"),
    "AckermannDriveStamped": ("drive.steering_angle", "drive.speed"),
    "AckermannDrive": ("steering_angle", "speed"),
    "TwistStamped": ("twist.angular.z", "twist.linear.x"),
    "Twist": ("angular.z", "linear.x"),
}
# Bytes per pixel, and the way to RGB. OpenCV names a Bayer pattern by its second row.
_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
}
_MEASURED = ("Odometry", "Imu", "TwistWithCovarianceStamped")
_SAME_CLOCK = 1.0  # s between a message's stamp and its arrival

recognise = find_bag


def read(path: Path, options: ImportOptions) -> Log:
    with open_bag(path) as bag:
        steering = _topic(path, bag, options, "steering", _MOTION)
        images = _topic(path, bag, options, "image", ("Image", "CompressedImage"))
        fields = {steering: [_MOTION[bag.kinds[steering]][0]]}
        with_speed = [kind for kind, (_, speed) in _MOTION.items() if speed]
        speed = options.speed_topic or (steering if bag.kinds[steering] in with_speed else None)
        if options.speed_topic or (
            not speed and not options.speed and set(with_speed) & set(bag.kinds.values())
        ):
            speed = _topic(path, bag, options, "speed", with_speed)
        if speed:
            fields.setdefault(speed, []).append(_MOTION[bag.kinds[speed]][1])
        measured = bag.kinds[steering] in _MEASURED
        told = [topic for topic, kind in bag.kinds.items() if kind in _MOTION.keys() - _MEASURED]
        commands = told[0] if measured and len(told) == 1 and bag.counts[told[0]] > 1 else None
        if commands:
            fields.setdefault(commands, []).insert(0, _MOTION[bag.kinds[commands]][0])
        signals = _signals(path, bag, fields)
        intrinsics = None if options.calibration or options.fov else _intrinsics(bag, images)
    by_angle = "Ackermann" in bag.kinds[steering]
    preset = ImportOptions(
        units="road-wheel-rad" if by_angle else "yaw-rate", positive="left", speed_units="m/s"
    )
    note = f"Images are from {images}, steering from {steering}"
    if speed:
        note += f", and speed from {speed}"
    frames = _frames(path, images)
    speeds = signals[speed][-1] if speed else None
    return Log(
        "ROS bag",
        preset,
        signals[steering][0],
        speeds,
        frames,
        bag.counts[images],
        intrinsics,
        measured=measured,
        commands=signals[commands][0] if commands else None,
        notes=[f"{note}."],
    )


def _topic(path: Path, bag: Bag, options: ImportOptions, role: str, kinds: Collection[str]) -> str:
    suitable = [topic for kind in kinds for topic, own in bag.kinds.items() if own == kind]
    given = getattr(options, f"{role}_topic")
    if given in suitable:
        return str(given)
    if not suitable:
        held = ", ".join(f"{topic} ({kind})" for topic, kind in bag.kinds.items()) or "nothing"
        raise TraceError(
            f"{path} has no {role} topic. It holds {held}. Record one of: {', '.join(kinds)}."
        )
    if role == "image":
        best = [
            topic
            for topic in suitable
            if "depth" not in topic.lower()
            and topic.removesuffix("/compressed") not in set(suitable) - {topic}
        ]
    else:
        best = [topic for topic in suitable if bag.kinds[topic] == bag.kinds[suitable[0]]]
    if given or len(best) != 1:
        raise SettingError(f"Give --{role}-topic for {path}: one of {', '.join(suitable)}.")
    return best[0]


def _time(arrival: int, message: Any) -> float:
    """The sender's stamp, unless it is missing or on a clock of its own."""
    stamp = message.header.stamp if hasattr(message, "header") else None
    sent = stamp.sec + stamp.nanosec / 1e9 if stamp else -np.inf
    return float(sent if abs(sent - arrival / 1e9) < _SAME_CLOCK else arrival / 1e9)


def _signals(path: Path, bag: Bag, fields: dict[str, list[str]]) -> dict[str, list[Series]]:
    read = {topic: array.array("d") for topic in fields}
    for topic, arrival, message in bag.messages(fields):
        read[topic].extend(
            [
                _time(arrival, message),
                *(operator.attrgetter(name)(message) for name in fields[topic]),
            ]
        )
    signals = {}
    for topic, values in read.items():
        table = np.array(values).reshape(-1, 1 + len(fields[topic]))
        table = table[np.isfinite(table).all(axis=1)]
        times, *columns = table[np.argsort(table[:, 0], kind="stable")].T
        if len(times) < 2:
            raise TraceError(
                f"{topic} in {path} has fewer than two sound messages. Choose another topic."
            )
        signals[topic] = [Series(times, column) for column in columns]
    return signals


def _intrinsics(bag: Bag, images: str) -> Intrinsics | None:
    """From the CameraInfo that is published beside the images."""
    beside = [
        topic
        for topic, kind in bag.kinds.items()
        if kind == "CameraInfo" and images.startswith(topic.rpartition("/")[0] + "/")
    ]
    if not beside:
        return None
    _, _, info = next(bag.messages([max(beside, key=len)]))
    matrix, terms, projection = (
        getattr(info, name if hasattr(info, name) else name.upper()) for name in "kdp"
    )
    if not matrix[0]:  # the driver was never given a calibration
        return None
    if "rect" in images.removeprefix(max(beside, key=len).rpartition("/")[0]):
        return Intrinsics.of(
            info.width, info.height, projection.reshape(3, 4)[:, :3].ravel(), [], ""
        )
    return Intrinsics.of(info.width, info.height, matrix, terms, info.distortion_model)


def _frames(path: Path, topic: str) -> Iterator[tuple[float, Pixels | None]]:
    with open_bag(path) as bag:
        for _, arrival, message in bag.messages([topic]):
            yield _time(arrival, message), _picture(message)


def _picture(message: Any) -> Pixels | None:
    if not hasattr(message, "encoding"):
        return sound_picture(message.data.tobytes())
    if message.encoding not in _ENCODINGS:
        raise TraceError(
            f"The images are {message.encoding[:40]!r}. Record one of: {', '.join(_ENCODINGS)}."
        )
    depth, conversion = _ENCODINGS[message.encoding]
    height, width, step = message.height, message.width, message.step
    if not (height and 0 < width * depth <= step and len(message.data) == height * step):
        return None
    pixels: Pixels = message.data.reshape(height, step)[:, : width * depth].reshape(
        height, width, depth
    )
    return pixels.copy() if conversion is None else cv2.cvtColor(pixels, conversion)
