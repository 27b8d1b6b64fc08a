"""Finding the same recording again: in a copy, with edited tables, or imported a second time.

A landmark is how the brightness of eight parts of the view changes over a few seconds. Encoding
the video again hardly alters that, and another drive, even on the same road, does not repeat it.
"""

import logging
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..runtime.arrays import Floats, Indices, Mask
from ..runtime.camera import VIEW_HEIGHT, VIEW_WIDTH
from ..runtime.manifest import Landmarks, Provenance
from ..runtime.progress import Progress, silent
from ..traces import Trace
from ..traces.cache import Margins, frame_caches
from ..traces.trace import video_of
from .road import Road

_ROWS, _COLUMNS = 2, 4
_SAMPLES, _STRIDE = 12, 6  # frames of a landmark, and their spacing
_SPAN = (_SAMPLES - 1) * _STRIDE + 1
_SIZE = _ROWS * _COLUMNS * _SAMPLES
_SAME = 0.015  # short of a correlation of 1
# On a bare road any two like bends correlate. So a match must also be far closer than the same
# drive is to itself a few frames on.
_SHIFT, _CLOSER = 4, 0.1
_CLOSEST, _MOST = 48, 400  # frames between landmarks; and their number, which a manifest must hold
_FRAMES_AT_ONCE = 4096

_log = logging.getLogger(__name__)


def distinct_road(traces: Sequence[Trace], progress: Progress = silent) -> Road:
    """Their road, with what several of them show kept only in the longest."""
    road = Road(traces)
    if len(road.traces) == 1:
        return road
    sizes = np.bincount(road.trace_index)
    order = sorted(range(len(sizes)), key=lambda i: (-sizes[i], road.traces[i].fingerprint))
    ranks = np.argsort(order)[road.trace_index]

    videos = np.unique(_videos(road), return_inverse=True)[1]
    by_rank = np.argsort(ranks, kind="stable")
    frames = (videos * (road.frame_numbers.max() + 1) + road.frame_numbers)[by_rank]
    repeated = np.ones(len(ranks), bool)
    repeated[by_rank[np.unique(frames, return_index=True)[1]]] = False

    brightness = _brightness(road, progress)
    places, spacing = _landmark_places(road)
    for marks, found in _matches(road, brightness, _describe(brightness, places)):
        copies = (ranks[found] > ranks[places[marks]]) & (videos[found] != videos[places[marks]])
        _mark_around(road, found[copies], spacing, repeated)
    if not repeated.any():
        return road
    for index in np.unique(road.trace_index[repeated]).tolist():
        share = repeated[road.trace_index == index].mean()
        folder = road.traces[index].folder
        _log.warning("%.0f%% of %s repeats another trace, and counts once", 100 * share, folder)
    return Road(traces, road.stretches_of(~repeated))


def landmarks_of(road: Road, progress: Progress = silent) -> Landmarks:
    places, spacing = _landmark_places(road)
    marks = _describe(_brightness(road, progress), places)
    marks *= 127 / np.abs(marks).max(axis=1, keepdims=True, initial=1e-9)
    return Landmarks(spacing, marks.round().astype(np.int8).tobytes())


def trained_on(road: Road, provenance: Provenance, progress: Progress = silent) -> Mask:
    """Which of the road's frames that model's training saw."""
    videos = _videos(road)
    known = np.isin(videos, list(map(video_of, provenance.traces)))
    seen = known.copy()
    for held_out in provenance.validation:
        numbers = road.frame_numbers
        within = (numbers >= held_out.first_frame) & (numbers <= held_out.last_frame)
        seen &= ~(within & (videos == video_of(held_out.trace)))
    if provenance.landmarks and not known.all():
        seen |= ~known & showing(road, provenance.landmarks, progress)
    return seen


def showing(road: Road, landmarks: Landmarks, progress: Progress = silent) -> Mask:
    """Which of the road's frames lie near one of those landmarks."""
    marks = np.frombuffer(landmarks.marks, np.int8).reshape(-1, _SIZE).astype(np.float32)
    near = np.zeros(len(road.distances), bool)
    for _, found in _matches(road, _brightness(road, progress), _unit(marks)):
        _mark_around(road, found, landmarks.spacing, near)
    return near


def _videos(road: Road) -> "np.ndarray[tuple[int, ...], np.dtype[np.str_]]":
    return np.array([video_of(trace.fingerprint) for trace in road.traces])[road.trace_index]


def _brightness(road: Road, progress: Progress) -> Floats:
    """Of each part of each frame's view, against the whole view's."""
    margins = Margins.around(road.camera)
    parts = np.empty((len(road.distances), _ROWS * _COLUMNS), np.float32)
    for index, cache in enumerate(frame_caches(road.traces, progress)):
        green = cache.images[:, margins.top :, margins.left :, 1][:, :VIEW_HEIGHT, :VIEW_WIDTH]
        bands = green.reshape(len(green), _ROWS, -1, VIEW_WIDTH).sum(axis=2, dtype=np.uint16)
        cells = bands.reshape(len(green), _ROWS * _COLUMNS, -1).mean(axis=2)
        own = road.trace_index == index
        parts[own] = cells[np.searchsorted(cache.frame_numbers, road.frame_numbers[own])]
    return np.asarray(parts - parts.mean(axis=1, keepdims=True))


def _landmark_places(road: Road) -> tuple[Indices, int]:
    """Their first frames, from end to end of each stretch, and the most frames between two."""
    spacing = max(_CLOSEST, len(road.distances) // _MOST)
    places = [
        np.linspace(first, end - _SPAN, 2 + (end - _SPAN - first) // spacing)
        for first, end in road.stretch_bounds().tolist()
        if end - first >= _SPAN
    ]
    return np.concatenate([[], *places]).astype(np.int64), spacing


def _describe(brightness: Floats, places: Indices) -> Floats:
    if not len(places):
        return np.empty((0, _SIZE), np.float32)
    changes = sliding_window_view(brightness, _SPAN, axis=0)[..., ::_STRIDE][places]
    return _unit((changes - changes.mean(axis=2, keepdims=True)).reshape(-1, _SIZE))


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1.0))


def _matches(road: Road, brightness: Floats, marks: Floats) -> Iterator[tuple[Indices, Indices]]:
    """Which landmarks, and the frames at which the road shows them."""
    for first, end in road.stretch_bounds().tolist():
        for start in range(first, end - _SPAN + 1, _FRAMES_AT_ONCE):
            places = np.arange(start, min(start + _FRAMES_AT_ONCE, end - _SPAN + 1))
            own, later = (
                _describe(brightness, each) for each in (places, _shifted(places, first, end))
            )
            bound = np.minimum(_CLOSER * (1 - np.sum(own * later, axis=1)), _SAME)
            which, where = np.nonzero(1 - marks @ own.T < bound)
            yield which, places[where]


def _shifted(places: Indices, first: int, end: int) -> Indices:
    """A few frames later or, at the stretch's end, earlier."""
    room = places + _SHIFT <= end - _SPAN
    return np.where(room, places + _SHIFT, np.maximum(places - _SHIFT, first))


def _mark_around(road: Road, found: Indices, spacing: int, marked: Mask) -> None:
    bounds = road.stretch_bounds()[road.stretch_index[found]]
    for frame, (first, end) in zip(found.tolist(), bounds.tolist(), strict=True):
        marked[max(first, frame - spacing) : min(end, frame + _SPAN + spacing)] = True
