"""Hidden folders for files that are not whole yet. What a killed writer leaves, the next clears."""

import contextlib
import fcntl
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from .errors import SteerlineError

_NAMES = ".partial-" + "[0-9a-f]" * 8 + "-*"
_LOCK = ".lock"
_UNLOCKED_LIFETIME = 86400.0  # s, for one whose writer holds no lock


def try_lock(file: IO[Any]) -> bool:
    """Whether nobody else holds that file. If so, we do, until it is closed or we die."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def partial_folder(target: Path) -> Iterator[Path]:
    """An empty folder beside `target`, for the length of the block."""
    target.parent.mkdir(parents=True, exist_ok=True)
    clear_abandoned(target.parent)
    folder = target.with_name(f".partial-{uuid.uuid4().hex[:8]}-{target.name}")
    folder.mkdir()
    try:
        with (folder / ".claim").open("wb") as lock:
            with contextlib.suppress(OSError):  # some network file systems have no locks
                try_lock(lock)
                Path(lock.name).rename(folder / _LOCK)  # so that it is never seen unlocked
            yield folder
    except (SteerlineError, OSError) as problem:
        _name_target(problem, folder, target)
        raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _name_target(problem: Exception, folder: Path, target: Path) -> None:
    """In place of a hidden path, which is gone by the time that anybody reads the message."""
    hidden = re.compile(re.escape(str(folder)) + f"(/{re.escape(target.name)}|/new)?")

    def shown(part: object) -> object:
        return (
            hidden.sub(lambda _: str(target), str(part)) if isinstance(part, str | Path) else part
        )

    if isinstance(problem, OSError) and problem.filename:
        problem.filename = shown(problem.filename)
    problem.args = tuple(map(shown, problem.args))


def clear_abandoned(parent: Path) -> None:
    for path in parent.glob(_NAMES):
        with contextlib.suppress(OSError):  # finished meanwhile, or another user's
            if not _abandoned(path):
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def _abandoned(path: Path) -> bool:
    if not (path / _LOCK).exists():
        return time.time() - path.stat().st_mtime > _UNLOCKED_LIFETIME
    with (path / _LOCK).open("r+b") as lock:
        return try_lock(lock)
