"""Finding and decoding a log's images, without ever leaving its folder."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ...runtime.arrays import Pixels
from ...runtime.camera import MAX_PIXELS
from ...runtime.errors import FrameError
from ...runtime.pictures import Levels, decode_picture, seems_unscaled, to_eight_bits
from .names import by_number, path_parts
from .options import ImportOptions

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp")
_MAX_FILE_BYTES = 4 * MAX_PIXELS


def inside(folder: Path, path: Path) -> bool:
    """Whether it is a file of that folder's own, wherever any links lead."""
    return os.path.isfile(path) and path.resolve().is_relative_to(folder.resolve())  # noqa: PTH113  (any text is safe to ask about)


def is_image(cell: str) -> bool:
    return cell.strip().lower().endswith(IMAGE_SUFFIXES)


def own_files(folder: Path) -> Iterator[Path]:
    """In the order that a person would number them, without hidden ones."""
    names = sorted((path.name for path in folder.iterdir()), key=by_number)
    return (folder / name for name in names if name[0] != "." and inside(folder, folder / name))


def with_suffix(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    return [path for path in own_files(folder) if path.suffix.lower() in suffixes]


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
        *parents, name = path_parts(written)
        kept = tuple(part for part in parents[-8:] if part not in ("", ".", ".."))
        return next((path for place in places(kept) if inside(folder, path := place / name)), None)

    return locate


class Decoder:
    """One log's pictures, as RGB. One that is missing, damaged or too large is None."""

    def __init__(self, options: ImportOptions, lacking: list[str]) -> None:
        self._bits, self.lacking = options.bit_depth, lacking

    def files(
        self, listed: Iterable[tuple[float, str]], locate: Callable[[str], Path | None]
    ) -> Iterator[tuple[float, Pixels | None]]:
        for time, name in listed:
            path = locate(name)
            if path and path.stat().st_size <= _MAX_FILE_BYTES:
                yield time, self.picture(path.read_bytes())
            else:
                yield time, None

    def picture(self, data: bytes) -> Pixels | None:
        with contextlib.suppress(FrameError):
            return decode_picture(data, formats=("JPEG", "PNG", "BMP"), narrow=self.narrow)
        return None

    def narrow(self, levels: Levels) -> Pixels:
        """The first picture decides for all, so that the brightness does not jump."""
        if self._bits is None and levels.any():
            self._bits = 16
            if seems_unscaled(levels):
                self.lacking.append(
                    "--bit-depth BITS: how many of the images' 16 are in use, as the first one's "
                    f"brightest level is only {levels.max()}"
                )
        return to_eight_bits(levels, self._bits or 16)
