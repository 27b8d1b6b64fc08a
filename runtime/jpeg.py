"""Decoding a JPEG whole or not at all. Left alone, a decoder fills a gap with grey, in silence."""

import contextlib
import re

import numpy as np
import simplejpeg

from .arrays import Pixels

_SPARE = re.compile(r"(\d+) extraneous bytes before marker 0x(..)")  # libjpeg's warning
_FEW_SPARE = 16  # bytes; more are what is left when damage makes a decoder finish early
_ERASED = bytes(64)  # within the data, as a failing card leaves it
_MAX_INTERVALS = 1 << 16
_MARKER = re.compile(rb"\xff([^\x00\xff])")
_SCAN, _END, _FIRST_RESTART, _RESTARTS = 0xDA, 0xD9, 0xD0, 8


def decode_jpeg(data: bytes) -> Pixels:
    """RGB. Raises ValueError for damage, but not for the spare bytes that some webcams add."""
    try:
        return np.asarray(simplejpeg.decode_jpeg(data, strict=True))
    except ValueError as problem:
        if _is_padding(str(problem), data):
            with contextlib.suppress(ValueError):
                return _decode_padded(data)
        raise


def _is_padding(warning: str, data: bytes) -> bool:
    """A few bytes of anything, or any number of zeros."""
    if not (spare := _SPARE.search(warning)):
        return False
    count = int(spare[1])
    return count <= _FEW_SPARE or bytes(_FEW_SPARE) + bytes.fromhex(f"ff{spare[2]}") in data


def _decode_padded(data: bytes) -> Pixels:
    """libjpeg reports only its first warning, so spare bytes would hide a gap further on.

    A whole picture needs nothing more, so it stays the same whatever follows each of its intervals.
    """
    header, intervals = _split(data)
    if any(_ERASED in interval.rstrip(b"\0") for interval in intervals):
        raise ValueError("part of the picture was erased")
    pictures = []
    for filler in (b"\x00", b"\xaa"):
        scan = b"".join(
            interval + filler * 8 + bytes([0xFF, _FIRST_RESTART + place % _RESTARTS])
            for place, interval in enumerate([*intervals, b""])
        )
        pictures.append(simplejpeg.decode_jpeg(header + scan + bytes([0xFF, _END]), strict=False))
    if not np.array_equal(*pictures):
        raise ValueError("part of the picture is missing")
    return np.asarray(pictures[0])


def _split(data: bytes) -> tuple[bytes, list[bytes]]:
    """The header with no spare bytes, and the data between the restart markers of its only scan."""
    header, start, kind = bytearray(data[:2]), 2, 0
    while kind != _SCAN:
        if not (marker := _MARKER.search(data, start)):
            raise ValueError("it has no scan")
        kind = marker[1][0]
        start = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2], "big")
        header += data[marker.start() : start]
    intervals = list[bytes]()
    for marker in _MARKER.finditer(data, start):
        due = _FIRST_RESTART + len(intervals) % _RESTARTS
        intervals.append(data[start : marker.start()].rstrip(b"\xff"))
        start = marker.end()
        if marker[1][0] == _END:
            return bytes(header), intervals
        if marker[1][0] != due or len(intervals) > _MAX_INTERVALS:
            break
    raise ValueError("its markers are out of order")
