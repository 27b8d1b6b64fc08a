"""Leaving to other programs the cores that they use.

PyTorch's threads meet after every operator. If one of them has to share its core, all wait for it
each time, and a step takes far longer than it would on fewer threads.
"""

import contextlib
import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch

from ..runtime.hardware import usable_cores

_WINDOW = 0.7  # s over which the load is measured
_WINDOWS = 3  # in a row; a passing load must not change the rounding, and so the weights
_BUSY_COLUMNS = slice(1, 4)  # of /proc/stat: user, nice and system

_log = logging.getLogger(__name__)


class Usage(NamedTuple):
    at: float
    others: float  # s of processor time that other programs have had on our cores


def read_usage() -> Usage:
    cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    ticks = sum(sum(map(int, row[_BUSY_COLUMNS])) for row in rows if row[0] in cores)
    return Usage(time.monotonic(), ticks / os.sysconf("SC_CLK_TCK") - time.process_time())


@contextlib.contextmanager
def shared_cores(
    usage: Callable[[], Usage] = read_usage, clock: Callable[[], float] = time.monotonic
) -> Iterator[Callable[[], None]]:
    """Gives a function to call between steps, which fits the threads to the cores that are free."""
    most, before, told = torch.get_num_threads(), usage(), False
    taken = deque([0.0], maxlen=_WINDOWS)  # cores

    def fit() -> None:
        nonlocal before, told
        if most == 1 or clock() - before.at < _WINDOW:
            return
        now = usage()
        taken.append((now.others - before.others) / (now.at - before.at))
        threads, before = min(max(round(usable_cores() - min(taken)), 1), most), now
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)
            if not told:
                _log.info("Other programs are busy, so PyTorch leaves them their cores")
                told = True

    try:
        yield fit
    finally:
        torch.set_num_threads(most)
