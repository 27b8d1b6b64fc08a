"""Opening a video file. Only real containers: a playlist would lead to other files, or the network."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import av
from av.container import InputContainer

from ..runtime.errors import TraceError

_KNOWN = {"format_whitelist": "mov,avi,matroska,mpegts,h264,hevc,mjpeg"}


@contextlib.contextmanager
def open_video(path: Path, kind: str | None = "avi") -> Iterator[InputContainer]:
    """A trace's is AVI. With no `kind`, any known container will do."""
    try:
        with path.open("rb") as file, av.open(file, "r", kind, container_options=_KNOWN) as video:
            if not video.streams.video:
                raise TraceError(f"{path} holds no video. Copy it again.")
            yield video
    except av.FFmpegError as problem:
        wanted = kind.upper() if kind else "video"
        raise TraceError(
            f"{path} cannot be decoded as {wanted}: {problem.strerror}. Copy it again."
        ) from None
