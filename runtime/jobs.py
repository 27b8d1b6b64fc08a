"""A folder in which a long job keeps its settings, so that the same command resumes it."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from .errors import RunError, SteerlineError
from .partials import try_lock
from .storage import read_document, staged_folder, write_document

_LOCK = ".lock"
_CURE = "name a new folder with --out."
_RETRY_PAUSE = 0.2  # s
_log = logging.getLogger(__name__)


def saved_like(path: Path, settings: Any) -> Any:
    """What the job at `path` began with, as today's format. For a new job, `settings` themselves."""
    if not path.exists():
        return settings
    saved = read_document(
        path, type(settings), settings.format_version, RunError, f"Copy it again, or {_CURE}"
    )
    return msgspec.structs.replace(saved, format_version=settings.format_version)


def check_same_job(
    path: Path, settings: Any, essence: Callable[[Any], msgspec.Struct] = lambda settings: settings
) -> None:
    """`path` is named after the kind of job. Only the `essence` of its settings must be the same."""
    saved = saved_like(path, settings)
    if essence(saved) != essence(settings):
        difference = _difference(
            *(msgspec.to_builtins(essence(each)) for each in (saved, settings))
        )
        raise RunError(
            f"{path.parent} holds a {path.stem} with other settings ({difference}), so it is left "
            f"alone. Repeat its command to resume it, or {_CURE}"
        )


def _difference(saved: object, given: object, name: str = "") -> str:
    if isinstance(saved, dict) and isinstance(given, dict) and saved.keys() == given.keys():
        field = next(field for field in saved if saved[field] != given[field])
        return _difference(saved[field], given[field], field)
    if any(isinstance(each, dict | list | tuple) for each in (saved, given)):
        return f"in {name}"
    return f"{name} is {saved}, not {given}"


@contextlib.contextmanager
def claimed_job(
    path: Path,
    settings: msgspec.Struct,
    essence: Callable[[Any], msgspec.Struct] = lambda settings: settings,
    patience: float = 0.0,
) -> Iterator[None]:
    """Starts or resumes the job, and keeps others out. It waits `patience` seconds for one to end.

    If the block fails before it has put anything there, the folder is taken back.
    """
    if path.exists():
        check_same_job(path, settings, essence)
    else:
        with staged_folder(path.parent) as partial:
            write_document(partial / path.name, settings)
    lock = path.with_name(_LOCK)  # not the settings, which may be replaced
    with lock.open("ab") as file:
        ends, running = time.monotonic() + patience, f"A {path.stem} is running in {path.parent}"
        with contextlib.suppress(OSError):  # some network file systems have no locks
            if patience and not try_lock(file):
                _log.info("%s. Waiting up to %g s for it to end", running, patience)
            while not try_lock(file):
                if time.monotonic() >= ends:
                    raise RunError(f"{running} already. Wait for it, or stop it.")
                time.sleep(_RETRY_PAUSE)
        try:
            yield
        except SteerlineError:
            if set(path.parent.iterdir()) == {path, lock}:
                path.unlink()
                lock.unlink()
                with contextlib.suppress(OSError):
                    path.parent.rmdir()
            raise
