"""The Engine contract."""

import abc
import importlib.util
from pathlib import Path
from typing import ClassVar

import msgspec
import numpy as np

from ..arrays import Outputs, Pixels
from ..bundle import Bundle
from ..errors import MissingExtraError
from ..manifest import Manifest, Precision, Variant
from .cuda import missing_gpu


class EngineSpec(msgspec.Struct, frozen=True):
    name: str
    precision: Precision
    threads: int = 1
    # Views per call. Serving uses 1, so that an answer never depends on what it was batched with.
    batch: int = 1

    def __str__(self) -> str:
        threads = f" on {self.threads} threads" if self.threads > 1 else ""
        return f"{self.name} {self.precision}{threads}"


class Engine(abc.ABC):
    name: ClassVar[str]
    module: ClassVar[str]  # that it needs
    extra: ClassVar[str]  # the install that brings that module
    on_gpu: ClassVar[bool] = False
    symmetric_int8: ClassVar[bool] = False

    def __init__(self, model: Path, spec: EngineSpec) -> None:
        self.spec = spec

    @classmethod
    def open(cls, bundle: Bundle, spec: EngineSpec) -> "Engine":
        return cls(bundle.folder / cls.variant(bundle.manifest, spec.precision).file, spec)

    @classmethod
    def variant(cls, manifest: Manifest, precision: str) -> Variant:
        return manifest.variant(precision, symmetric=cls.symmetric_int8)

    @classmethod
    def offered(cls, manifest: Manifest, precision: str) -> bool:
        variant = manifest.variants_for(symmetric=cls.symmetric_int8).get(precision)
        return variant is not None and not variant.rejected

    @classmethod
    def installed(cls) -> bool:
        return importlib.util.find_spec(cls.module) is not None

    @classmethod
    def obstacle(cls) -> str:
        """Why it cannot run on this machine, or "" if it can."""
        lacking = [] if cls.installed() else [str(MissingExtraError(cls.name, cls.extra))]
        if cls.on_gpu and (reason := missing_gpu()):
            lacking.insert(0, f"{cls.name} needs a GPU, and {reason}.")
        if lacking:
            return " ".join(lacking)
        if cls.on_gpu:
            try:
                cls.version()
            except (ImportError, OSError) as problem:  # as when it was built for another CUDA
                return f"{cls.name} cannot be loaded: {problem}."
        return ""

    @classmethod
    @abc.abstractmethod
    def version(cls) -> str: ...

    @classmethod
    @abc.abstractmethod
    def precisions(cls) -> tuple[Precision, ...]:
        """What it can run on this machine."""

    @abc.abstractmethod
    def _run_batch(self, views: Pixels) -> Outputs:
        """For exactly `spec.batch` views. The next call may overwrite them."""

    def infer(self, views: Pixels) -> Outputs:
        """uint8 [N,48,160,3] in, with N above zero; the model's outputs, in float32, by name."""
        size, outputs = self.spec.batch, {}
        for start in range(0, len(views), size):
            batch = views[start : start + size]
            count = len(batch)
            if count < size:
                batch = np.resize(batch, (size, *views.shape[1:]))
            for name, values in self._run_batch(batch).items():
                if not start:
                    outputs[name] = np.empty((len(views), *values.shape[1:]), np.float32)
                outputs[name][start : start + count] = values[:count]
        return outputs
