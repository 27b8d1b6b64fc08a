"""Working on several drives at once. Threads are enough: video and rendering release the interpreter."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from ..runtime.hardware import usable_cores
from ..runtime.progress import Progress

Advance = Callable[[float], None]
_Job = TypeVar("_Job")
_MAX_WORKERS = 8


def run_jobs(
    work: Callable[[_Job, Advance], None],
    jobs: Sequence[_Job],
    task: str,
    total: int,
    progress: Progress,
) -> None:
    """`work` calls `advance` as it goes, which also stops it after another job's error or a Ctrl-C."""
    lock, stop, done = threading.Lock(), threading.Event(), 0.0

    def advance(amount: float) -> None:
        nonlocal done
        if stop.is_set():
            raise InterruptedError
        with lock:
            done += amount
            progress(task, min(int(done), total - 1), total)

    pool = ThreadPoolExecutor(min(usable_cores(), _MAX_WORKERS))
    try:
        for finished in as_completed([pool.submit(work, job, advance) for job in jobs]):
            finished.result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    if jobs:
        progress(task, total, total)
