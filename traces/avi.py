"""Which picture of a video is which frame. A recorder leaves a gap for a frame that it dropped."""

from pathlib import Path

import numpy as np

from ..runtime.arrays import Floats, Indices
from ..runtime.pacing import OVERDUE
from .containers import open_video


def frames_elapsed(stamps: Indices) -> Indices:
    """For each rising timestamp, the frames since the first, dropped ones included."""
    gaps = np.diff(stamps)
    usual = max(np.median(gaps), 1) if len(gaps) else 1
    return np.cumsum([0, *np.maximum(np.round(gaps / usual), 1)], dtype=np.int64)[: len(stamps)]


def read_stamps(path: Path) -> tuple[Indices, int]:
    """Each packet's timestamp, and how many packets late the decoder gives their pictures."""
    with open_video(path) as container:
        stream = container.streams.video[0]
        stamps = [entry.timestamp for entry in stream.index_entries]
        if not (stamps and 0 < stream.frames <= stamps[-1] + 1):  # it was never given an index
            stamps = [each.dts for each in container.demux(stream) if each.dts is not None]
        return np.array(stamps, np.int64), stream.codec_context.reorder_depth


def picture_stamps(stamps: Indices, delay: int) -> Indices:
    """With reordering, a gap lies as many packets late as the pictures come."""
    if len(stamps) < delay + 2:
        return stamps
    flushed = stamps[-1] + (stamps[1] - stamps[0]) * np.arange(1, delay + 1)
    return np.asarray(np.append(stamps[delay:], flushed) - stamps[delay] + stamps[0])


def counts_drops(elapsed: Indices, listed: Indices, times: Floats) -> bool | None:
    """Whether a table with the frames `listed` at those `times` numbers the dropped ones too.

    One that does not has the video's gaps in its times. None if it covers no gap.
    """
    before_gap = np.flatnonzero(np.diff(elapsed) > 1)
    if not np.any(before_gap < listed[-1]):
        return None
    before_gap = before_gap[np.isin(before_gap, listed) & np.isin(before_gap + 1, listed)]
    pauses = np.diff(times)[np.searchsorted(listed, before_gap)]
    period = np.median(np.diff(times) / np.diff(listed))
    return bool(2 * np.sum(pauses > OVERDUE * period) <= len(pauses))


def picture_numbers(stamps: Indices, delay: int, listed: Indices, times: Floats) -> Indices:
    """Each picture's frame number in a trace that has the frames `listed` at those `times`."""
    ticks = picture_stamps(stamps, delay)
    if len(ticks) < 2:
        return np.arange(len(ticks))
    numbers = ticks[0] + frames_elapsed(ticks)
    if 2 * listed[-1] > numbers[-1] + ticks[-1]:  # most frames were dropped, so a tick is a frame
        return ticks
    return np.arange(len(ticks)) if counts_drops(numbers, listed, times) is False else numbers
