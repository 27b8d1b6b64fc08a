"""The speed, from how far the road slides between two frames when it is seen from above.

Whole pictures are compared, since a smooth track has no corners to follow. The result is in
proportion to the camera's height and focal length.
"""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...runtime.arrays import Floats, Indices, Mask, Pixels
from ...runtime.progress import Progress, silent
from ..jobs import Advance, run_jobs
from ..trace import Trace
from .estimates import smoothed
from .tracking import SMALLEST, Greys
from .turning import MIN_SECONDS, SeenTurning, in_jobs

# The view from above, in cells: its length and width, how far ahead it begins, and the longest slide.
_LENGTH, _WIDTH, _NEAR, _SLIDES = 128, 64, 48, 72
_LOWEST_ROW = 0.8  # of the frame; below it there is often a bonnet
_STRIDES = (1, 2, 4, 8, 16)  # frames between the two that are compared
_USUAL_SLIDE, _LEAST_SLIDE = 8, 5  # cells. A shorter one merges with what stands still
_TRIALS, _TRIAL_FRAMES = 6, 100
_BLOCK = 10  # frames
_SMOOTHINGS = (0.7, 3.0, 12.0)  # blocks; the least that shows a clear peak is used
_CLEAR = 6.0  # times the noise
_LESSER_PEAK = 0.2  # of the highest; its own ripples are lower
_PLAIN = 0.02  # correlation of a road that anybody could follow
_SAME = 0.8  # correlation with no slide at all
_MIN_SHARE, _FINE_SCATTER, _MAX_SCATTER = 0.3, 0.02, 0.2


class GroundSpeed(NamedTuple):
    speeds: Floats  # m/s for each entry; 0 while reversing, and NaN where the road shows nothing
    share: float  # of the driving in which it was measured
    scatter: float  # by what share a second's figure is usually off


class _Overhead:
    def __init__(self, greys: Greys) -> None:
        camera = greys.camera
        ahead, _, up = camera.pixel_to_ray() @ [camera.cx, _LOWEST_ROW * camera.height, 1]
        self.cell = camera.mount_height * max(ahead / max(-up, 0.02), 1.2) / _NEAR
        self._aspect = 2 * min(1.0, camera.width / 2 / camera.fx)  # a cell's width over its length
        rows, columns = np.mgrid[:_LENGTH, :_WIDTH].reshape(2, -1)
        places = camera.project(
            self.cell * (_NEAR + rows), self.cell * self._aspect * (columns - (_WIDTH - 1) / 2)
        )
        self._places = greys.from_frame(places).reshape(_LENGTH, _WIDTH, 2).astype(np.float32)
        inside = ((self._places > 0) & (self._places < np.array(greys.size) - 1)).all(axis=-1)
        self._taper = (inside * np.hanning(_LENGTH + 2)[1:-1, None] ** 0.3).astype(np.float32)

    def texture(self, grey: Pixels) -> Floats:
        """Only what changes along the road: a lane's lines look alike at any speed."""
        across, down = np.moveaxis(self._places, -1, 0)
        view = cv2.remap(grey, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        soft = cv2.GaussianBlur(view.astype(np.float32), (0, 0), 0.8)
        detail = soft - cv2.blur(soft, (1, 13))
        return np.asarray(self._taper * detail / np.sqrt(cv2.blur(detail**2, (15, 15)) + 1))

    def spectra(self, before: Floats, after: Floats, turn: float) -> Floats:
        """Of their correlation at each slide: for the right half, and for the left."""
        first, second = (
            np.fft.rfft(self._turned(view, side * turn / 2), 2 * _LENGTH, axis=0)
            for view, side in ((before, 1), (after, -1))
        )
        halves = (first * second.conj()).reshape(-1, 2, _WIDTH // 2).sum(axis=2)
        return np.asarray(halves.T / (_LENGTH * _WIDTH))

    def _turned(self, view: Floats, angle: float) -> Floats:
        sideways, forwards = angle / self._aspect, angle * self._aspect
        move = np.array([[1, sideways, sideways * _NEAR], [-forwards, 1, forwards * _WIDTH / 2]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(view, move, (_WIDTH, _LENGTH), flags=flags), np.float32)


def see_speed(trace: Trace, seen: SeenTurning, progress: Progress = silent) -> GroundSpeed | None:
    """None if the road shows too little."""
    greys, steps = Greys(trace.camera), seen.steps
    too_high = trace.camera.horizon() > 0.7 * trace.camera.height
    if steps.sum() < MIN_SECONDS or min(greys.size) < SMALLEST or too_high:
        return None
    overhead, jobs = _Overhead(greys), in_jobs(steps)
    headings = np.cumsum(np.append(0, np.nan_to_num(seen.turns)))

    def textures(entries: Indices) -> Iterator[tuple[int, Floats]]:
        """Without repeats: a video may hold each picture twice, and a car may stand."""
        last = None
        for entry, grey in zip(entries.tolist(), greys.read(trace, entries), strict=True):
            view = overhead.texture(grey)
            if last is None or not steps[entry - 1] or not _repeats(last, view):
                yield entry, view
                last = view

    def compared(
        views: Iterable[tuple[int, Floats]], stride: int
    ) -> Iterator[tuple[int, float, Floats]]:
        """The entry between two frames, the seconds between them, and their spectra."""
        recent = deque[tuple[int, Floats]](maxlen=stride + 1)
        for entry, view in views:
            if recent and not steps[recent[-1][0] : entry].all():
                recent.clear()
            recent.append((entry, view))
            if len(recent) > stride:
                first, before = recent[0]
                spectra = overhead.spectra(before, view, headings[entry] - headings[first])
                yield (first + entry) // 2, float(steps[first:entry].sum()), spectra

    trials = [
        list(textures(each[len(each) // 2 :][:_TRIAL_FRAMES]))
        for each in np.array_split(np.unique(np.concatenate(jobs)), min(_TRIALS, len(jobs)))
    ]
    for stride in _STRIDES:
        found = [each for trial in trials for _, _, each in compared(trial, stride)]
        curve = _curves(np.mean(found, axis=0).sum(axis=0)) if found else np.zeros(_SLIDES)
        if _is_backwards(curve) and curve.argmin() >= _USUAL_SLIDE and curve.min() < -_PLAIN:
            return GroundSpeed(np.zeros(len(steps)), 0.0, 0.0)
        if _peaks(curve, np.zeros(())) >= _USUAL_SLIDE:
            break
    else:
        return None
    del trials

    blocks = np.arange(len(steps)) // _BLOCK
    sums = np.zeros((blocks[-1] + 1, 2, _LENGTH + 1), np.complex64)
    (counts, seconds), lock = np.zeros((2, len(sums))), threading.Lock()

    def follow(entries: Indices, advance: Advance) -> None:
        for entry, taken, spectra in compared(textures(entries), stride):
            with lock:
                sums[blocks[entry]] += spectra
                counts[blocks[entry]] += 1
                seconds[blocks[entry]] += taken
            advance(1)

    run_jobs(follow, jobs, "Measuring the speed", int(np.sum(steps > 0)), progress)
    slides, scatter = _slides(sums, counts)
    share = float(np.mean(np.isfinite(slides[blocks][steps > 0])))
    if share < _MIN_SHARE or not scatter <= _MAX_SCATTER:
        return None
    # A pair that reaches across a stop says nothing of the speed on either side.
    paces = np.where(counts > 0, seconds / np.maximum(counts, 1), np.nan)
    unbroken = paces < 2 * np.nanmedian(paces)
    paces = smoothed(seconds * unbroken, 1) / np.maximum(smoothed(counts * unbroken, 1), 1e-9)
    speeds = (slides * overhead.cell / np.where(paces > 0, paces, np.nan))[blocks]
    return GroundSpeed(np.where(steps > 0, speeds, np.nan), share, scatter)


def _slides(sums: Floats, counts: Floats) -> tuple[Floats, float]:
    """Each block's slide in cells, and how far the road's two halves disagree on it."""
    halves = _curves(sums)
    curves = np.concatenate([halves.sum(axis=1, keepdims=True), halves], axis=1)
    # With every other block's sign changed, the road cancels and the noise is left.
    alternating = curves * (-1.0) ** np.arange(len(curves))[:, None, None]
    slides = np.full((len(sums), 3), np.nan)
    near = smoothed(curves[:, 0], _SMOOTHINGS[0])
    clearly = near.min(axis=-1) < -_CLEAR * _noise(alternating[:, 0], _SMOOTHINGS[0])
    reversing = _is_backwards(near) & clearly
    reversing &= np.roll(reversing, 1) | np.roll(reversing, -1)  # one block alone is a stray
    for width in _SMOOTHINGS:
        found = _peaks(smoothed(curves, width), _CLEAR * _noise(alternating, width))
        new = np.isnan(slides[:, 0]) & (found[:, 0] >= _LEAST_SLIDE) & (counts > 0)
        slides[new] = found[new]
    both, right, left = slides.T
    apart = np.abs(right - left) / both / 2
    scatter = float(np.nanmedian(apart)) if np.isfinite(apart).any() else np.inf
    # A median takes out strays. It reaches further where the road shows little.
    known, reach = np.isfinite(both), 1 if scatter < _FINE_SCATTER else 4
    if known.any():
        around = sliding_window_view(np.pad(both[known], reach, "reflect"), 2 * reach + 1)
        both[known] = np.median(around, axis=1)
    return np.where(reversing, 0.0, both), scatter


def _noise(alternating: Floats, width: float) -> Floats:
    return np.asarray(1.48 * np.median(np.abs(smoothed(alternating, width)), axis=-1))


def _repeats(before: Floats, after: Floats) -> bool:
    return bool(
        np.vdot(before, after) > _SAME * np.sqrt(np.vdot(before, before) * np.vdot(after, after))
    )


def _is_backwards(curves: Floats) -> Mask:
    """Going forwards, the trough beside the peak is the shallower."""
    return np.asarray(-curves.min(axis=-1) > 1.5 * curves.max(axis=-1))


def _curves(spectra: Floats) -> Floats:
    """The correlation at each slide, less that backwards: which takes out all that is fixed to the camera."""
    return np.asarray(np.fft.irfft(1j * spectra.imag)[..., :_SLIDES], np.float32)


def _peaks(curves: Floats, least: Floats) -> Floats:
    """The furthest that is high enough, or NaN. A wet road's reflections slide less than the road."""
    below, top, above = curves[..., :-2], curves[..., 1:-1], curves[..., 2:]
    high = np.maximum(least, _LESSER_PEAK * curves.max(axis=-1))[..., None]
    places = np.arange(1, _SLIDES - 1) + (above - below) / np.maximum(
        2 * (2 * top - below - above), 1e-12
    )
    furthest = np.where((top > high) & (top >= below) & (top > above), places, 0.0).max(axis=-1)
    return np.where(furthest > 0, furthest, np.nan)
