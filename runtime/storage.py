"""Writing files whole or not at all, and reading versioned ones."""

import contextlib
import csv
import hashlib
import logging
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec
import platformdirs

from .errors import MALFORMED, SteerlineError
from .partials import clear_abandoned, partial_folder

CACHE_VARIABLE = "STEERLINE_CACHE"

_Document = TypeVar("_Document")
_log = logging.getLogger(__name__)


def cache_folder(kind: str) -> Path:
    """A folder for what can be made again. STEERLINE_CACHE moves it."""
    return Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("steerline")) / kind


def remember(path: Path, contents: bytes) -> None:
    """Keep it in the cache. A vehicle's disk may be read-only or full, and it must still start."""
    try:
        with staged_file(path) as partial:
            partial.write_bytes(contents)
    except OSError as problem:
        _log.warning(
            "The next start will be as slow, since %s cannot be written: %s. %s moves it.",
            path.parent,
            problem.strerror,
            CACHE_VARIABLE,
        )


def digest_of(value: object, length: int = 32) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:length]


def checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


@contextlib.contextmanager
def staged_file(target: Path) -> Iterator[Path]:
    """A path to write to, which becomes `target` if the block ends well."""
    with partial_folder(target) as folder:
        partial = folder / target.name
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(target)


def check_replaceable(target: Path, own_files: Collection[str]) -> None:
    """Refuse a destination that holds anything but `own_files`."""
    if not target.exists():
        return
    if not target.is_dir():
        raise SteerlineError(f"{target} is a file. Name a new or empty folder with --out.")
    clear_abandoned(target)
    foreign = sorted(entry.name for entry in target.iterdir() if entry.name not in own_files)
    if foreign:
        raise SteerlineError(
            f"{target} holds something else ({foreign[0]}), so it is left alone. "
            "Name a new or empty folder with --out."
        )


@contextlib.contextmanager
def staged_folder(target: Path, replaces: Collection[str] = ()) -> Iterator[Path]:
    """A folder to fill, which becomes `target` if the block ends well.

    An existing `target` is replaced only if it holds nothing but the files in `replaces`.
    """
    check_replaceable(target, replaces)
    destination = target.resolve()
    with partial_folder(destination) as folder:
        partial = folder / "new"
        partial.mkdir()
        yield partial
        check_replaceable(target, replaces)
        # Renaming the working folder would strand the user's shell, and our own paths.
        if destination == Path.cwd():
            for entry in list(destination.iterdir()):
                entry.unlink()
            for entry in list(partial.iterdir()):
                entry.rename(destination / entry.name)
            return
        if destination.exists():
            destination.rename(folder / "old")
        partial.rename(destination)


def write_document(path: Path, document: object) -> None:
    with staged_file(path) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    with staged_file(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        columns = list(dict.fromkeys(name for row in rows for name in row))
        table = csv.DictWriter(file, columns, lineterminator="\n")
        table.writeheader()
        table.writerows(rows)


class _Versioned(msgspec.Struct):
    format_version: int


def read_document(
    path: Path, kind: type[_Document], newest: int, error: type[SteerlineError], cure: str
) -> _Document:
    """Read a JSON file that has a `format_version`. `cure` says what to do if it is damaged."""
    text = path.read_bytes()
    try:
        version = msgspec.json.decode(text, type=_Versioned).format_version
        if version > newest:
            raise error(
                f"{path} has format version {version}, and this Steerline reads up to {newest}. "
                "Upgrade Steerline."
            )
        return msgspec.json.decode(text, type=kind)
    except MALFORMED as problem:
        raise error(f"{path} is damaged: {problem}. {cure}") from None
