"""Decoding a trace's video."""

from collections.abc import Callable, Iterator
from typing import Any, cast

import av
import cv2
import numpy as np

from ..runtime.arrays import Indices, Pixels
from ..runtime.errors import FrameError, TraceError
from ..runtime.preprocess import check_frame_size, shrink
from .avi import picture_numbers, read_stamps
from .containers import open_video
from .reaiming import reaimed
from .trace import FRAMES_FILE, PARAMS_FILE, VIDEO_FILE, Trace


def check_video_whole(trace: Trace) -> None:
    """A reader skips over damage, which would pair every later frame with the wrong steering."""
    with open_video(trace.folder / VIDEO_FILE) as container:
        declared = container.streams.video[0].frames
        # By timestamp, not by count: a recorder writes an empty chunk for a frame that it dropped.
        stamps = (packet.dts for packet in container.demux(video=0) if not packet.is_corrupt)
        found = 1 + max((stamp for stamp in stamps if stamp is not None), default=-1)
    if found < declared:
        raise TraceError(
            f"{trace.folder / VIDEO_FILE} is cut short or damaged: it holds {found} of its "
            f"{declared} frames. Copy it again."
        )


def read_frames(trace: Trace, numbers: Indices) -> Iterator[Pixels]:
    """The RGB frames with these rising numbers. For a dropped one, the picture that stood before."""
    converter = av.video.reformatter.VideoReformatter()
    frames = (
        converter.reformat(frame, format="rgb24").to_ndarray() for frame in _decoded(trace, numbers)
    )
    return reaimed(frames, trace.recorded_by, trace.camera) if trace.recorded_by else frames


def read_greys(trace: Trace, numbers: Indices, size: tuple[int, int]) -> Iterator[Pixels]:
    """The same in grey, as they were recorded, shrunk to `size`."""
    converter = av.video.reformatter.VideoReformatter()
    for frame in _decoded(trace, numbers):
        # The usual video holds its brightness as it is, from 16 to 235, and needs no converting.
        plane = converter.reformat(frame, format="yuv420p").planes[0]
        rows = np.frombuffer(cast(bytes, plane), np.uint8).reshape(-1, plane.line_size)
        small = shrink(rows[: frame.height, : frame.width], *size)
        yield cv2.convertScaleAbs(small, alpha=255 / 219, beta=-16 * 255 / 219)


def _decoded(trace: Trace, numbers: Indices) -> Iterator[av.VideoFrame]:
    path, motion = trace.folder / VIDEO_FILE, trace.motion
    stamps, delay = read_stamps(path)
    held = picture_numbers(stamps, delay, motion.frame_numbers, motion.times)
    if not len(held) or numbers[-1] > held[-1]:
        raise TraceError(
            f"{path} is cut short: it ends after {held.max(initial=-1) + 1} frames, and {FRAMES_FILE} lists "
            f"frame {numbers[-1]}. Copy the video again, or delete the later rows."
        )
    wanted, delivered = np.maximum(np.searchsorted(held, numbers, side="right") - 1, 0), 0
    with open_video(path) as container:
        place, packets = -1, container.demux(video=0)
        if not delay:
            packets = _from_key_frames(packets, lambda: int(wanted[delivered]))
        for frame in (frame for packet in packets for frame in packet.decode()):
            # By timestamp, since a decoder may pass over a packet. The last pictures have none.
            place = place + 1 if frame.dts is None else int(stamps.searchsorted(frame.dts)) - delay
            if frame.is_corrupt:
                break
            while place >= wanted[delivered]:
                _check_size(trace, frame.width, frame.height)
                yield frame
                delivered += 1
                if delivered == len(wanted):
                    return
    raise TraceError(f"{path} is damaged at or before frame {numbers[delivered]}. Copy it again.")


def _check_size(trace: Trace, width: int, height: int) -> None:
    try:
        check_frame_size(width, height, trace.camera)
    except FrameError:
        raise TraceError(
            f"{trace.folder / VIDEO_FILE} is {width}×{height}, but {PARAMS_FILE} describes a "
            f"{trace.camera.width}×{trace.camera.height} camera. Use this camera's {PARAMS_FILE}."
        ) from None


def _from_key_frames(
    packets: Iterator["av.Packet[Any]"], next_wanted: Callable[[], int]
) -> Iterator["av.Packet[Any]"]:
    """Each wanted packet, and those before it back to a key frame."""
    waiting = list["av.Packet[Any]"]()
    for place, packet in enumerate(packets):
        if packet.is_keyframe:
            waiting.clear()
        waiting.append(packet)
        if place >= next_wanted() or not packet.size:  # the empty one flushes the decoder
            yield from waiting
            waiting.clear()
