"""Decoding a trace's video."""

from collections.abc import Iterator

import av

from ..runtime.arrays import Indices, Pixels
from ..runtime.errors import FrameError, TraceError
from ..runtime.preprocess import check_frame_size
from .trace import FRAMES_FILE, PARAMS_FILE, VIDEO_FILE, Trace


def read_frames(trace: Trace, numbers: Indices) -> Iterator[Pixels]:
    """The RGB frames with these rising numbers."""
    path = trace.folder / VIDEO_FILE
    delivered = decoded = 0
    try:
        # A file object and a fixed format: a playlist saved as .avi must not be followed.
        with path.open("rb") as file, av.open(file, "r", format="avi") as container:
            if not container.streams.video:
                raise TraceError(f"{path} holds no video. Copy it again.")
            converter = av.video.reformatter.VideoReformatter()
            for packet in container.demux(video=0):
                if packet.is_corrupt:
                    break
                for frame in packet.decode():
                    assert isinstance(frame, av.VideoFrame)
                    if frame.is_corrupt:
                        raise TraceError(f"{path} is damaged at frame {decoded}. Copy it again.")
                    if decoded == numbers[delivered]:
                        check_frame_size(frame.width, frame.height, trace.camera)
                        yield converter.reformat(frame, format="rgb24").to_ndarray()
                        delivered += 1
                        if delivered == len(numbers):
                            return
                    decoded += 1
    except av.FFmpegError as problem:
        raise TraceError(
            f"{path} cannot be decoded as AVI at frame {decoded}: {problem.strerror}. Copy it again."
        ) from None
    except FrameError:
        raise TraceError(
            f"{path} is {frame.width}×{frame.height}, but {PARAMS_FILE} describes a "
            f"{trace.camera.width}×{trace.camera.height} camera. Use this camera's {PARAMS_FILE}."
        ) from None
    raise TraceError(
        f"{path} is cut short: it ends after {decoded} frames, and {FRAMES_FILE} lists frame "
        f"{numbers[-1]}. Copy the video again, or delete the later rows."
    )
