"""How fast a run is going: an estimate at its start, and a summary at its end."""

import contextlib
import logging
import statistics
import time
from collections.abc import Callable, Iterator

import torch

_WARM_UP_STEPS = 3  # they build kernels and graphs, and take many times longer
_ESTIMATE_AFTER = 2.0  # s

_log = logging.getLogger(__name__)


def spoken(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"


class StepTimer:
    def __init__(
        self, steps: int, device: torch.device, clock: Callable[[], float] = time.perf_counter
    ) -> None:
        self._steps, self._device, self._clock = steps, device, clock
        self._first: list[float] = []
        self._estimated = False
        self._stepping = self._sampling = 0.0

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        started = self._clock()
        yield
        if len(self._first) < _WARM_UP_STEPS and self._device.type == "cuda":
            torch.cuda.synchronize()
        seconds = self._clock() - started
        self._stepping += seconds
        if not self._estimated:
            self._first.append(seconds)
            settled = self._first[_WARM_UP_STEPS:]
            if len(self._first) == self._steps or (
                len(settled) >= 4 and sum(settled) >= _ESTIMATE_AFTER
            ):
                self._estimated = True
                total = spoken(statistics.mean(settled or self._first) * self._steps)
                _log.info(
                    "%s steps on %s will take about %s", f"{self._steps:,}", self._device, total
                )

    @contextlib.contextmanager
    def sampling(self) -> Iterator[None]:
        started = self._clock()
        yield
        self._sampling += self._clock() - started

    def summarise(self) -> None:
        if not self._stepping:
            return
        warming = self._first[: min(_WARM_UP_STEPS, self._steps - 1)]
        seconds = (self._stepping - sum(warming)) / (self._steps - len(warming))
        share = 100 * self._sampling / self._stepping
        _log.info("A step took %.1f ms, %.1f%% of it making samples", 1000 * seconds, share)
