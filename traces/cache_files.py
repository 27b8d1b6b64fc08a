"""The frame cache's files: each ends with its checksum, and together they keep to a size."""

import contextlib
import fcntl
import functools
import math
import mmap
import os
import time
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..runtime.arrays import Pixels
from ..runtime.errors import SettingError, TraceError
from ..runtime.partials import clear_abandoned, try_lock
from ..runtime.storage import CACHE_VARIABLE, staged_file

SUFFIX = ".rgb"
SIZE_VARIABLE, DEFAULT_GIGABYTES = "STEERLINE_CACHE_GB", 20.0
_CHECKSUM_BYTES = 4
_BLOCK = 1 << 20


def write_images(path: Path, images: Iterable[Pixels]) -> None:
    try:
        with staged_file(path) as partial, partial.open("wb") as file:
            checksum = 0
            for image in images:
                file.write(image.data)
                checksum = zlib.crc32(image.data, checksum)
            file.write(checksum.to_bytes(_CHECKSUM_BYTES, "little"))
    except InterruptedError:
        raise
    except OSError as problem:
        raise TraceError(
            f"Frames cannot be cached in {path.parent}: {problem.strerror}. "
            f"Make room there, or name another folder with {CACHE_VARIABLE}."
        ) from None


def map_images(path: Path, shape: tuple[int, ...]) -> Pixels | None:
    """None if the file is missing or damaged. It is not evicted while the array lives."""
    size = math.prod(shape)
    try:
        with path.open("rb") as file:
            with contextlib.suppress(OSError):  # some network file systems have no locks
                fcntl.flock(file, fcntl.LOCK_SH)  # the mapping keeps the file open, and so locked
            found = os.fstat(file.fileno())
            if found.st_size != size + _CHECKSUM_BYTES:
                return None
            if not _is_sound(path, size, found.st_ino, found.st_mtime_ns):
                return None
            mapped = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
    except (FileNotFoundError, NotADirectoryError):
        return None
    with contextlib.suppress(OSError):  # a read-only cache
        os.utime(path, ns=(time.time_ns(), found.st_mtime_ns))
    return np.frombuffer(mapped, np.uint8).reshape(shape)


@functools.cache
def _is_sound(path: Path, size: int, *version: int) -> bool:
    """Read through once in a process, and again if it has changed."""
    checksum = 0
    with path.open("rb") as file:
        for start in range(0, size, _BLOCK):
            checksum = zlib.crc32(file.read(min(_BLOCK, size - start)), checksum)
        return file.read() == checksum.to_bytes(_CHECKSUM_BYTES, "little")


def make_room(folder: Path, needed: int) -> None:
    """Deletes the files that were used longest ago, except those that a running command has open."""
    excess = needed - _budget()
    clear_abandoned(folder)
    files = {}
    for path in folder.glob(f"[!.]*{SUFFIX}"):
        with contextlib.suppress(FileNotFoundError):
            files[path] = path.stat()
            excess += files[path].st_size
    for path in sorted(files, key=lambda path: files[path].st_atime_ns):
        if excess <= 0:
            return
        with contextlib.suppress(OSError), path.open("r+b") as file:
            if try_lock(file):
                path.unlink()
                excess -= files[path].st_size


def _budget() -> float:
    given = os.environ.get(SIZE_VARIABLE) or DEFAULT_GIGABYTES
    with contextlib.suppress(ValueError):
        if float(given) >= 0:
            return float(given) * 1e9
    raise SettingError(f"{SIZE_VARIABLE} is {given!r}. Give a number of gigabytes, such as 50.")
