"""Telling apart the cameras whose images one table lists."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from .log import Entry
from .names import path_parts, stem

_MAX_CAMERAS, _MAX_NUMBERED = 12, 4
_SAMPLE = 200  # rows
_CAMERA = re.compile(r"cam|left|right|cent(er|re)|front|rear|back", re.I)
_ASIDE = re.compile(r"left|right|rear|back|depth", re.I)
_AHEAD = re.compile(r"cent(er|re)|front|middle|forward", re.I)
_WORD = re.compile(r"[^\W\d_]+\d{0,2}(?!\d)|[^\W\d_]+")
_LONE_DIGIT = re.compile(r"(?<![\d.])\d(?![\d.])")
_PARTS: tuple[Callable[[Entry], Sequence[str]], ...] = (
    lambda row: row.labels,
    lambda row: path_parts(row.image)[-2::-1],
    lambda row: _WORD.findall(stem(row.image)),
    lambda row: _LONE_DIGIT.findall(stem(row.image)),
)


def forward_one(names: Sequence[str]) -> str | None:
    """The only camera that looks ahead, by its name."""
    ahead = [name for name in names if _AHEAD.search(name) and not _ASIDE.search(name)]
    return ahead[0] if len(ahead) == 1 else None


def camera_of_each(rows: Sequence[Entry]) -> list[str] | None:
    """None if they are all one camera's."""
    by_time = np.argsort([row.time for row in rows], kind="stable")
    timed = np.isfinite([row.time for row in rows]).any()
    for labels in _labellings(rows):
        if not 1 < len(names := set(labels)) <= min(_MAX_CAMERAS, len(rows) / 3):
            continue
        named = all(map(_CAMERA.search, names))
        if not named and len({row.image for row in rows}) < len(rows):
            continue  # signals that take turns beside one frame
        if len(names) > _MAX_NUMBERED and all(map(str.isdigit, names)):
            continue  # the frames within each second
        # Two drives whose clocks both start at 0 also take turns in time, so there the names decide.
        in_blocks = timed and named
        if _take_turns(np.array(labels)) or (in_blocks and _take_turns(np.array(labels)[by_time])):
            return labels
    return None


def _labellings(rows: Sequence[Entry]) -> Iterator[list[str]]:
    """All that may name a row's camera: a column, a folder, or a word of the image's name."""
    sample = [*rows[:_SAMPLE], *rows[:: len(rows) // _SAMPLE + 1]]  # most fail on a few rows
    for parts_of in _PARTS:
        sampled = list(itertools.zip_longest(*map(parts_of, sample), fillvalue=""))
        for place, labels in enumerate(sampled):
            if 1 < len(set(labels) - {""}) <= _MAX_CAMERAS:
                yield [own[place] if place < len(own) else "" for own in map(parts_of, rows)]


def _take_turns(labels: NDArray[np.str_]) -> bool:
    """Each comes round steadily, unlike the classes that some logs sort their images into."""
    if np.mean(labels[1:] != labels[:-1]) < 0.3:
        return False
    gaps = [np.diff(np.flatnonzero(labels == name)) for name in np.unique(labels)]
    return all(len(own) > 1 and np.mean(np.abs(own - np.median(own)) <= 1) > 0.9 for own in gaps)
