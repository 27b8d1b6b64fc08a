"""Finding and decoding a log's images, without ever leaving its folder."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from ...runtime.arrays import Pixels
from ...runtime.camera import MAX_PIXELS
from ...runtime.errors import FrameError
from ...runtime.pictures import decode_picture

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp")
_MAX_FILE_BYTES = 4 * MAX_PIXELS


def inside(folder: Path, path: Path) -> bool:
    """Whether it is a file of that folder's own, wherever any links lead."""
    return os.path.isfile(path) and path.resolve().is_relative_to(folder.resolve())  # noqa: PTH113  (any text is safe to ask about)


def by_number(name: str) -> list[tuple[int, str]]:
    """A key that sorts 9 before 10."""
    parts = re.findall(r"[0-9]{1,30}|[^0-9]+", name.lower())
    return [(int(part), "") if part[0] in "0123456789" else (-1, part) for part in parts]


def last_number(name: str) -> int:
    """-1 if it has none."""
    return next((number for number, _ in reversed(by_number(name)) if number >= 0), -1)


def own_files(folder: Path) -> Iterator[Path]:
    """In the order that a person would number them, without hidden ones."""
    names = sorted((path.name for path in folder.iterdir()), key=by_number)
    return (folder / name for name in names if name[0] != "." and inside(folder, folder / name))


def subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not path.is_symlink())


def locator(folder: Path) -> Callable[[str], Path | None]:
    """Paths in a log are often another machine's, so only as much of their end is used as fits here."""
    homes = subfolders(folder)

    @functools.lru_cache(maxsize=64)
    def places(parents: tuple[str, ...]) -> list[Path]:
        ends = (folder.joinpath(*parents[first:]) for first in range(len(parents) + 1))
        found = [place for place in ends if os.path.isdir(place)]  # noqa: PTH112
        # Once the log's own folder is found, a namesake elsewhere is another camera's image.
        return found[:1] if found[0] != folder else [folder, *homes]

    def locate(written: str) -> Path | None:
        *parents, name = re.split(r"[\\/]+", written.strip())
        kept = tuple(part for part in parents[-8:] if part not in ("", ".", ".."))
        return next((path for place in places(kept) if inside(folder, path := place / name)), None)

    return locate


def read_picture(path: Path | None) -> Pixels | None:
    return (
        sound_picture(path.read_bytes())
        if path and path.stat().st_size <= _MAX_FILE_BYTES
        else None
    )


def sound_picture(data: bytes) -> Pixels | None:
    """RGB, or None if it is damaged or too large."""
    with contextlib.suppress(FrameError):
        return decode_picture(data, formats=("JPEG", "PNG", "BMP"))
    return None
