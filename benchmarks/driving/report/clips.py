"""Episodes as short videos of the camera's whole frame, with the paths drawn on it."""

import io
import itertools
from collections.abc import Iterator

import av
import cv2
import numpy as np

from ....runtime import drawing
from ....runtime.arrays import Pixels
from ....runtime.poses import arc
from ....sim_bridge.episodes import stretch_of
from ..closed_loop import Drive

WIDTH = 480
RATE = 15
MAX_SECONDS = 10.0
_CRASHED = (235, 60, 50)


def episode_frames(drive: Drive, episode: int, seconds: float = MAX_SECONDS) -> Iterator[Pixels]:
    """The episode's last `seconds`, as RGB."""
    course, outcomes, rules = drive.simulator.course, drive.outcomes, drive.result.rules
    last = int(outcomes.steps_driven[episode]) - 1
    steps = np.arange(last, max(-1, last - seconds * rules.frame_rate), -rules.frame_rate / RATE)
    steps = np.ceil(steps[::-1]).astype(int)
    placement = outcomes.placement(episode, steps)
    # The log holds each command beside the pose that it led to, so a pose's own command is the next.
    commands = outcomes.curvatures[episode, np.minimum(steps + 1, last)]
    end = course.ends[stretch_of(course, outcomes.starts)[episode]]

    camera, roi = course.camera, course.camera.region_of_interest
    size = (WIDTH, 2 * round(WIDTH * camera.height / camera.width / 2))
    to_frame = camera.whole_frame.from_picture(*size)
    # Far enough to reach the middle of the model's view, which is further off through a narrow lens.
    ray = camera.pixel_to_ray() @ (camera.cx, (roi.top + roi.bottom) / 2, 1)
    scale, middle = course.vehicle.scale, camera.mount_height * ray[0] / max(-ray[2], 1e-3)
    reach, half_width = (
        scale * np.linspace(1, np.clip(1.3 * middle / scale, 14, 30), 30),
        scale * drawing.HALF_WIDTH,
    )

    for index, picture in enumerate(drive.simulator.scenes(placement, size)):
        here, commanded = placement.take(slice(index, index + 1)), arc(commands[index], reach)
        drawing.draw_path(
            picture, drawing.path_edges(camera, commanded, half_width, to_frame), 0.22
        )
        ahead = course.path_pose(np.minimum(here.distance + reach, end))
        lane = ahead.seen_from(here.pose(course.path_pose))
        for dot in drawing.fixed_point(camera.project(lane.x, lane.y, to_frame))[::2].tolist():
            cv2.circle(picture, dot, 24, drawing.WHITE, -1, cv2.LINE_AA, drawing.SHIFT)
        if (path := drive.path_at(episode, int(steps[index]) + 1)) is not None:
            for dot in drawing.fixed_point(drawing.path_points(camera, path, to_frame)).tolist():
                cv2.circle(picture, dot, 48, drawing.ORANGE, 1, cv2.LINE_AA, drawing.SHIFT)
        drawing.draw_region(picture, camera)
        crashed = bool(outcomes.crashed[episode] and steps[index] == last)
        _caption(picture, float(here.lateral_offset[0]), float(commands[index]), crashed)
        yield from [picture] * (RATE if crashed else 1)


def _caption(picture: Pixels, offset: float, curvature: float, crashed: bool) -> None:
    picture[:22] = _CRASHED if crashed else picture[:22] // 3
    side = "left" if offset > 0 else "right"
    text = f"{abs(offset):.2f} m {side} of the path   steering {curvature:+.4f} 1/m"
    drawing.write_on(picture, f"CRASH   {text}" if crashed else text, (8, 15), 0.42)


def encode_webm(frames: Iterator[Pixels]) -> bytes:
    """Empty for no frames."""
    file, first = io.BytesIO(), next(frames, None)
    if first is None:
        return b""
    with av.open(file, "w", format="webm") as container:
        options = {"deadline": "realtime", "cpu-used": "8", "b": "600k"}
        stream = container.add_stream("libvpx-vp9", RATE, options)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.height, stream.codec_context.width = first.shape[:2]
        for frame in itertools.chain([first], frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return file.getvalue()
