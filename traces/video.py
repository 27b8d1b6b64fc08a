"""Decoding a trace's video."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import av
from av.container import InputContainer

from ..runtime.arrays import Indices, Pixels
from ..runtime.errors import FrameError, TraceError
from ..runtime.preprocess import check_frame_size
from .trace import FRAMES_FILE, PARAMS_FILE, VIDEO_FILE, Trace


@contextlib.contextmanager
def _opened(trace: Trace) -> Iterator[InputContainer]:
    path = trace.folder / VIDEO_FILE
    try:
        # A file object and a fixed format: a playlist saved as .avi must not be followed.
        with path.open("rb") as file, av.open(file, "r", format="avi") as container:
            if not container.streams.video:
                raise TraceError(f"{path} holds no video. Copy it again.")
            yield container
    except av.FFmpegError as problem:
        raise TraceError(
            f"{path} cannot be decoded as AVI: {problem.strerror}. Copy it again."
        ) from None


def check_video_whole(trace: Trace) -> None:
    """A reader skips over damage, which would pair every later frame with the wrong steering."""
    with _opened(trace) as container:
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
    """The RGB frames with these rising numbers."""
    path, delivered = trace.folder / VIDEO_FILE, 0
    with _opened(trace) as container:
        converter = av.video.reformatter.VideoReformatter()
        number, packets = _skip_to(container, int(numbers[0]))
        for frame in (frame for packet in packets for frame in packet.decode()):
            if frame.is_corrupt:
                raise TraceError(f"{path} is damaged at frame {number}. Copy it again.")
            if number == numbers[delivered]:
                _check_size(trace, frame.width, frame.height)
                yield converter.reformat(frame, format="rgb24").to_ndarray()
                delivered += 1
                if delivered == len(numbers):
                    return
            number += 1
    raise TraceError(
        f"{path} is cut short: it ends after {number} frames, and {FRAMES_FILE} lists frame "
        f"{numbers[-1]}. Copy the video again, or delete the later rows."
    )


def _check_size(trace: Trace, width: int, height: int) -> None:
    try:
        check_frame_size(width, height, trace.camera)
    except FrameError:
        raise TraceError(
            f"{trace.folder / VIDEO_FILE} is {width}×{height}, but {PARAMS_FILE} describes a "
            f"{trace.camera.width}×{trace.camera.height} camera. Use this camera's {PARAMS_FILE}."
        ) from None


def _skip_to(container: InputContainer, wanted: int) -> tuple[int, Iterator["av.Packet[Any]"]]:
    """The number of the last key frame up to `wanted`, and the packets from it on."""
    packets = container.demux(video=0)
    if container.streams.video[
        0
    ].codec_context.has_b_frames:  # packets are not in the frames' order
        return 0, packets
    first, kept = 0, list["av.Packet[Any]"]()
    for number, packet in enumerate(itertools.islice(packets, wanted + 1)):
        if packet.is_keyframe:
            first, kept = number, []
        kept.append(packet)
    return first, itertools.chain(kept, packets)
