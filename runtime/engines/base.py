"""The Engine contract."""

import abc
import importlib.util
from pathlib import Path
from typing import ClassVar

import msgspec
import numpy as np

from ..arrays import Floats, Pixels
from ..manifest import Precision


class EngineSpec(msgspec.Struct, frozen=True):
    name: str
    precision: Precision
    threads: int = 1
    # Views per call. Serving uses 1, so that an answer never depends on what it was batched with.
    batch: int = 1

    def __str__(self) -> str:
        return f"{self.name} {self.precision} on {self.threads} thread{'s' * (self.threads > 1)}"


class Engine(abc.ABC):
    name: ClassVar[str]  # also the name of the module that it needs
    extra: ClassVar[str]  # the install that brings that module

    def __init__(self, model: Path, spec: EngineSpec) -> None:
        self.spec = spec

    @classmethod
    def installed(cls) -> bool:
        return importlib.util.find_spec(cls.name) is not None

    @classmethod
    @abc.abstractmethod
    def version(cls) -> str: ...

    @classmethod
    @abc.abstractmethod
    def precisions(cls) -> tuple[Precision, ...]:
        """What it can run on this machine."""

    @abc.abstractmethod
    def _run_batch(self, views: Pixels) -> Floats:
        """Run exactly `spec.batch` views. The result may be overwritten by the next call."""

    def run(self, views: Pixels) -> Floats:
        """uint8 [N,48,160,3] in, float32 [N] curvatures out."""
        size = self.spec.batch
        curvatures = np.empty(len(views), np.float32)
        for start in range(0, len(views), size):
            batch = views[start : start + size]
            count = len(batch)
            if count < size:
                batch = np.resize(batch, (size, *views.shape[1:]))
            curvatures[start : start + count] = self._run_batch(batch)[:count]
        return curvatures
