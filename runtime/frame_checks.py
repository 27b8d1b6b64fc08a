"""What a stream's frames must be like to be steered on. Each check gives its objection, or ""."""

import zlib
from typing import NamedTuple

import cv2

from .arrays import Pixels
from .command import FrameInfo
from .limits import STANDING_SPEED, Limits

BLANK_CONTRAST = 1.0  # grey levels of standard deviation, in every channel
CLOCK_LEAP = 5.0  # s that a sender's clock may gain on ours between two frames
CLOCK_TOLERANCE = 0.005  # s that a capture time may lie in the future
CLOCK_RESTART = 1.0  # s backwards: a new clock, not a late frame


def lateness(info: FrameInfo, limits: Limits) -> str:
    if info.age > limits.max_frame_age:
        return f"the frame is {info.age * 1000:.0f} ms old"
    return ""


def is_blank(view: Pixels) -> bool:
    # In blocks, where a covered lens's sensor noise averages out.
    blocks = cv2.resize(view, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
    return bool(cv2.meanStdDev(blocks)[1].max() < BLANK_CONTRAST)


class Timeline:
    """The sender's clock: frames come in order, and no faster than time."""

    def __init__(self) -> None:
        self._newest: float | None = None
        self._stray: float | None = None  # the frame before, if it was out of order
        self._lead: float | None = None  # of that clock over ours

    def clock_objection(self, info: FrameInfo, now: float | None) -> str:
        """`now` is our own real time, if the frames are on one."""
        if now is not None:
            before, self._lead = self._lead, info.captured_at + info.age - now
            if before is not None and self._lead - before > CLOCK_LEAP:
                # It would make every jerk look small.
                return "captured_at runs faster than time: give it in seconds"
        if info.age < -CLOCK_TOLERANCE:
            return "captured_at lies in the future: take it from the driver's clock"
        return ""

    def admit(self, captured_at: float) -> float | None:
        """None for a frame out of order; otherwise the seconds by which the clock was set back.

        Two frames in order, both far in the past, are on a new clock. One alone is a stray.
        """
        set_back = 0.0
        if self._newest is not None and captured_at <= self._newest:
            stray, self._stray = self._stray, captured_at
            if stray is None or not 0 < captured_at - stray < CLOCK_RESTART <= self._newest - stray:
                return None
            set_back = self._newest - stray
        self._newest, self._stray = captured_at, None
        return set_back


class _Picture(NamedTuple):
    checksum: int
    since: float


class PictureWatch:
    """The picture shows something, and changes while the car moves."""

    def __init__(self) -> None:
        self._shown: _Picture | None = None

    def objection(self, view: Pixels, info: FrameInfo, limits: Limits) -> str:
        shown, new = self._shown, _Picture(zlib.crc32(view.data), info.captured_at)
        standing = info.speed is not None and abs(info.speed) <= STANDING_SPEED
        if shown is None or shown.checksum != new.checksum or standing or new.since < shown.since:
            shown = self._shown = new
        if is_blank(view):
            return "the frame is blank"
        if info.captured_at - shown.since > limits.max_frame_age:
            return "the camera is frozen"
        return ""
