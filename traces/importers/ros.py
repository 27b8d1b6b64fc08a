"""ROS bags: a camera's images, with odometry, IMU, twist or Ackermann messages."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np

from ...runtime.arrays import Pixels
from ...runtime.errors import SettingError, TraceError
from .bags import Bag, find_bag, open_bag
from .calibration import Intrinsics
from .log import Log
from .options import ImportOptions
from .pictures import Decoder
from .ros_clock import RECORDERS_CLOCK, Clock, stamp_of
from .ros_images import colour_notes, picture_in
from .ros_motion import KINDS, MEASURED, WITH_SPEED, Readings, checked, read_motion

recognise = find_bag


def read(path: Path, options: ImportOptions) -> Log:
    lacking: list[str] = []
    with open_bag(path) as bag:
        steering = _topic(path, bag, options, "steering", KINDS, lacking)
        images = _topic(path, bag, options, "image", ("Image", "CompressedImage"), lacking)
        speed = options.speed_topic or (steering if bag.kinds[steering] in WITH_SPEED else None)
        if options.speed_topic or (
            not speed and not options.speed and set(WITH_SPEED) & set(bag.kinds.values())
        ):
            speed = _topic(path, bag, options, "speed", WITH_SPEED, lacking)
        measured = bag.kinds[steering] in MEASURED
        told = [topic for topic, kind in bag.kinds.items() if kind in KINDS.keys() - MEASURED]
        commands = told[0] if measured and len(told) == 1 else None
        motion = read_motion(bag, [topic for topic in (steering, speed, commands) if topic])
        _, arrival, first = next(bag.messages([images]))
        own_clock = _senders_clock(bag, images, arrival / 1e9, stamp_of(first), motion.values())
        intrinsics = None if options.calibration or options.fov else _intrinsics(bag, images)
    by_angle = "Ackermann" in bag.kinds[steering]
    preset = ImportOptions(
        units="road-wheel-rad" if by_angle else "yaw-rate", positive="left", speed_units="m/s"
    )
    note = f"Images are from {images}, steering from {steering}"
    if speed:
        note += f", and speed from {speed}"
    notes = [f"{note}.", *motion[steering].notes(), *colour_notes(first, options)]
    if own_clock:
        notes.append("Its stamps keep a clock of their own, as a simulator's do, and that is used.")
    clock = own_clock or RECORDERS_CLOCK
    asked = motion[commands].turning(clock) if commands else None
    return Log(
        "ROS bag",
        preset,
        checked(motion[steering].turning(clock), steering, path),
        checked(motion[speed].speed(clock), speed, path) if speed else None,
        _frames(path, images, clock, options, Decoder(options, lacking)),
        bag.counts[images],
        intrinsics,
        measured=measured,
        commands=asked if asked and len(asked.times) > 1 else None,
        lacking=lacking,
        notes=notes,
    )


def _topic(
    path: Path,
    bag: Bag,
    options: ImportOptions,
    role: str,
    kinds: Collection[str],
    lacking: list[str],
) -> str:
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
    if given:
        raise SettingError(f"Give --{role}-topic for {path}: one of {', '.join(suitable)}.")
    if len(best) != 1:
        lacking.append(f"--{role}-topic TOPIC: one of {', '.join(suitable)}")
    return (best or suitable)[0]


def _senders_clock(
    bag: Bag, images: str, arrival: float, stamp: float, motion: Iterable[Readings]
) -> Clock | None:
    """The clock that the first image's `stamp` is on, if that is not the recorder's."""
    stamped = [each for each in motion if np.any(each.stamps > 0)]
    for each in stamped:
        if (clock := Clock.of_stamps(each.arrivals, each.stamps)) and clock.fits(arrival, stamp):
            return clock
    if stamped or RECORDERS_CLOCK.fits(arrival, stamp):
        return None
    seen = np.array([(at / 1e9, stamp_of(image)) for _, at, image in bag.messages([images])])
    return Clock.of_stamps(*seen.T)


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


def _frames(
    path: Path, topic: str, clock: Clock, options: ImportOptions, decoder: Decoder
) -> Iterator[tuple[float, Pixels | None]]:
    with open_bag(path) as bag:
        for _, arrival, message in bag.messages([topic]):
            (time,) = clock.times(np.array([arrival / 1e9]), np.array([stamp_of(message)]))
            yield float(time), picture_in(message, options, decoder)
