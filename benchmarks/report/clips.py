"""Episodes as short videos of the camera's whole frame, with the commanded path drawn on it."""

import io
from collections.abc import Callable, Iterator

import av
import cv2
import numpy as np

from ...runtime.arrays import Floats, Indices, Pixels
from ...runtime.preprocess import shrink
from ...sim_bridge import Placement
from ...sim_bridge.poses import Pose, arc
from ...sim_bridge.warp import Warper
from ...traces.video import read_frames
from ..closed_loop import Drive

WIDTH = 480
RATE = 15
MAX_SECONDS = 10.0
_CAR_HALF_WIDTH = 0.8  # m
_COMMANDED, _RECORDED, _CRASHED = (40, 200, 255), (255, 255, 255), (235, 60, 50)


def episode_frames(drive: Drive, episode: int, seconds: float = MAX_SECONDS) -> Iterator[Pixels]:
    """The episode's last `seconds`, as RGB."""
    road, outcomes, rules = drive.road, drive.outcomes, drive.result.rules
    last = int(np.isfinite(outcomes.distances[episode]).sum()) - 1
    steps = np.arange(last, max(-1, last - seconds * rules.frame_rate), -rules.frame_rate / RATE)
    steps = np.ceil(steps[::-1]).astype(int)
    placement = outcomes.placement(episode, steps)
    # The log holds each command beside the pose that it led to, so a pose's own command is the next.
    commands = outcomes.curvatures[episode, np.minimum(steps + 1, last)]

    camera = road.camera
    size = (WIDTH, 2 * round(WIDTH * camera.height / camera.width / 2))
    scale = np.array([camera.width / size[0], camera.height / size[1]])
    to_frame = np.array(
        [[scale[0], 0, (scale[0] - 1) / 2], [0, scale[1], (scale[1] - 1) / 2], [0, 0, 1]]
    )
    warper, roi = Warper(camera, to_frame, size), camera.region_of_interest
    corners = (
        (np.array([[roi.left, roi.top], [roi.right, roi.bottom]]) / scale)
        .round()
        .astype(int)
        .tolist()
    )
    # Far enough to reach the middle of the model's view, which is further off through a narrow lens.
    ray = camera.pixel_to_ray() @ (camera.cx, (roi.top + roi.bottom) / 2, 1)
    small, middle = road.vehicle.scale, camera.mount_height * ray[0] / max(-ray[2], 1e-3)
    reach = small * np.linspace(1, np.clip(1.3 * middle / small, 14, 30), 30)

    def project(points: Pose) -> Indices:
        return _points(camera.project(points.x, points.y, to_frame))

    for index, picture in enumerate(_pictures(drive, placement, warper, size)):
        here = placement.take(slice(index, index + 1))
        room = road.ends[road.stretch_index[road.nearest_frames(here.distance)]] - here.distance
        recorded = road.path_pose(here.distance + np.minimum(reach, room)).seen_from(
            road.pose(here)
        )
        commanded = arc(np.full(len(reach), commands[index]), reach)
        _draw_paths(picture, project, commanded, recorded, small * _CAR_HALF_WIDTH)
        cv2.rectangle(picture, corners[0], corners[1], _RECORDED, 1)
        crashed = bool(outcomes.crashed[episode] and steps[index] == last)
        _caption(picture, float(here.lateral_offset[0]), float(commands[index]), crashed)
        yield from [picture] * (RATE if crashed else 1)


def _pictures(
    drive: Drive, placement: Placement, warper: Warper, size: tuple[int, int]
) -> Iterator[Pixels]:
    road = drive.road
    frames, offset = road.offset_to_frames(placement)
    trace, numbers = road.traces[road.trace_index[frames[0]]], road.frame_numbers[frames]
    if drive.result.exact:
        from ...sim_bridge.exact import rebuild_world, true_poses  # needs numba

        world = rebuild_world(trace, None)
        yield from (
            shrink(world.render(*pose), *size) for pose in true_poses(world, numbers, offset)
        )
        return
    wanted: Indices = np.unique(numbers)
    decoded = (shrink(frame, *size) for frame in read_frames(trace, wanted))
    recorded = dict(zip(wanted.tolist(), decoded, strict=True))
    for number, warps in zip(numbers.tolist(), warper.warps(offset), strict=True):
        picture = np.empty_like(recorded[number])
        warper.apply(recorded[number], warps, picture)
        yield picture


def _points(pixels: Floats) -> Indices:
    return np.asarray(np.round(pixels.clip(-1e4, 1e4) * 16), np.int32)  # drawn with shift=4


def _draw_paths(
    picture: Pixels,
    project: Callable[[Pose], Indices],
    commanded: Pose,
    recorded: Pose,
    half_width: float,
) -> None:
    zeros = np.zeros(len(commanded.x))
    left, right = (
        commanded.then(Pose(zeros, zeros + side * half_width, zeros)) for side in (1, -1)
    )
    edges = [project(left), project(right)]
    band = picture.copy()
    cv2.fillPoly(band, [np.concatenate([edges[0], edges[1][::-1]])], _COMMANDED, cv2.LINE_AA, 4)
    cv2.addWeighted(band, 0.22, picture, 0.78, 0, picture)
    cv2.polylines(picture, edges, False, _COMMANDED, 1, cv2.LINE_AA, 4)
    for point in project(recorded)[::2].tolist():
        cv2.circle(picture, point, 24, _RECORDED, -1, cv2.LINE_AA, 4)


def _caption(picture: Pixels, offset: float, curvature: float, crashed: bool) -> None:
    picture[:22] = _CRASHED if crashed else picture[:22] // 3
    side = "left" if offset > 0 else "right"
    text = f"{'CRASH   ' * crashed}{abs(offset):.2f} m {side} of the path   steering {curvature:+.4f} 1/m"
    cv2.putText(
        picture, text, (8, 15), cv2.FONT_HERSHEY_SIMPLEX, 0.42, (255, 255, 255), 1, cv2.LINE_AA
    )


def encode_webm(frames: Iterator[Pixels]) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", format="webm") as container:
        options = {"deadline": "realtime", "cpu-used": "8", "b": "600k"}
        stream = container.add_stream("libvpx-vp9", RATE, options)
        assert isinstance(stream, av.VideoStream)
        for index, frame in enumerate(frames):
            if not index:
                stream.codec_context.height, stream.codec_context.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return file.getvalue()
