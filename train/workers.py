"""Where tasks run: in this process, or in one process for each core and each GPU."""

import abc
import contextlib
import functools
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.pool import ThreadPool
from typing import TypeVar
from unittest import mock

import loky
import torch

from ..runtime.children import SAFE_PATH_ENVIRONMENT
from ..runtime.errors import SettingError, SteerlineError
from ..runtime.hardware import usable_cores
from ..runtime.progress import Progress, silent

Result = TypeVar("Result")
Task = Callable[[Progress], Result]

# One thread each: it gets the most from a core, and a result then depends on no machine's size.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Or loky takes a loaded PyTorch for a leak, and starts a new process after every task.
_KEEP_PROCESS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
MEMORY_PER_JOB = 4e9  # bytes; enough to train the largest of the paper's networks
_NICENESS = 5  # so that a GPU never waits for its process to get a core
_REPORT_GAP = 60.0  # s


class Workers(abc.ABC):
    """A task must be safe to repeat, since one whose machine dies starts again."""

    cores: int = 1
    gpus: int = 0

    @abc.abstractmethod
    def run(self, task: Task[Result], label: str, *, gpu: bool = False) -> Result:
        """Waits for a core or, with `gpu`, for a GPU if there are any. Any thread may call it."""

    def each(self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        """Calls jobs side by side, in order. They should leave their work to `run`."""
        # Its threads are daemons, so Ctrl-C waits for none of them.
        with ThreadPool(len(jobs) or 1) as threads:
            return threads.map(lambda job: job(), jobs, chunksize=1)


class InProcess(Workers):
    def __init__(self, progress: Progress = silent) -> None:
        self._progress = progress

    def run(self, task: Task[Result], label: str, *, gpu: bool = False) -> Result:
        return task(self._progress)

    def each(self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        return [job() for job in jobs]


def perform(task: Task[Result], label: str) -> Result:
    """What a worker runs."""
    reported = time.monotonic()

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal reported
        if time.monotonic() - reported > _REPORT_GAP:
            reported = time.monotonic()
            print(f"{label}: {stage}, {done:,} of {total:,}", file=sys.stderr, flush=True)

    try:
        return task(progress)
    except SteerlineError as error:  # not every subclass survives pickling
        raise SteerlineError(str(error)) from None


def jobs_here(asked: int | None) -> int:
    if asked is not None and not 1 <= asked <= usable_cores():
        raise SettingError(f"This machine can run 1 to {usable_cores()} --jobs.")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return asked or max(1, min(usable_cores(), int(memory / MEMORY_PER_JOB)))


class _Processes(Workers):
    def __init__(self, jobs: int, gpus: Sequence[str]) -> None:
        self.cores, self.gpus = jobs, len(gpus)
        self._running: set[loky.ProcessPoolExecutor] = set()
        self._closed = False
        # Each slot is what starts its process, by whether it has a GPU.
        self._free: dict[bool, queue.Queue[Callable[[], loky.ProcessPoolExecutor]]] = {
            has_gpu: queue.Queue() for has_gpu in (False, True)
        }
        for gpu in (*[""] * jobs, *gpus):
            self._free[bool(gpu)].put(functools.cache(functools.partial(self._start, gpu)))

    def _start(self, gpu: str) -> loky.ProcessPoolExecutor:
        if self._closed:
            raise InterruptedError
        process = loky.ProcessPoolExecutor(
            1,
            initializer=_settle,
            initargs=(os.getpid(), bool(gpu)),
            env=ONE_THREAD | _KEEP_PROCESS | {"CUDA_VISIBLE_DEVICES": gpu},
        )
        self._running.add(process)
        return process

    def run(self, task: Task[Result], label: str, *, gpu: bool = False) -> Result:
        free = self._free[gpu and self.gpus > 0]
        slot = free.get()
        try:
            result: Result = slot().submit(perform, task, label).result()
        except loky.BrokenProcessPool:
            slot.cache_clear()  # type: ignore[attr-defined]
            raise SteerlineError(
                f"The process for {label} was killed. If memory ran out, ask for fewer --jobs."
            ) from None
        finally:
            free.put(slot)
        return result

    def close(self) -> None:
        busy = sum(free.qsize() for free in self._free.values()) < self.cores + self.gpus
        self._closed = True
        for process in list(self._running):
            process.shutdown(kill_workers=busy)


def _settle(parent: int, feeds_gpu: bool) -> None:
    if not feeds_gpu:
        os.nice(_NICENESS)

    def watch() -> None:
        """An orphan would go on writing into the folder that the next attempt resumes."""
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextlib.contextmanager
def local_workers(jobs: int | None = None) -> Iterator[Workers]:
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",")[:count] if visible else list(map(str, range(count)))
    with (
        mock.patch.dict(os.environ, SAFE_PATH_ENVIRONMENT),  # for loky's own helpers too
        contextlib.closing(_Processes(jobs_here(jobs), gpus)) as workers,
    ):
        yield workers
