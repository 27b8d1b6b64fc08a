"""What this machine can run, and why not the rest."""

import contextlib
import platform
from collections.abc import Mapping
from importlib import metadata

import msgspec

from .engines import ENGINES, Engine
from .engines.cuda import Gpu, find_gpu
from .errors import MissingExtraError
from .hardware import Hardware, this_machine


class Check(msgspec.Struct, frozen=True):
    name: str
    version: str
    problem: str  # "" if it can be used
    offers: str = ""


class Examination(msgspec.Struct, frozen=True):
    hardware: Hardware
    python: str
    gpu: str
    engines: list[Check]
    parts: list[Check]


def examine(simulators: Mapping[str, str]) -> Examination:
    """`simulators` holds what keeps each from running here, by its name."""
    gpu = find_gpu()
    if isinstance(gpu, Gpu):
        gpu = f"{gpu.name} ({gpu.capability}), CUDA {gpu.driver // 1000}.{gpu.driver % 1000 // 10}"
    engines = list(map(_engine, ENGINES.values()))
    return Examination(this_machine(), platform.python_version(), gpu, engines, _parts(simulators))


def _version(distribution: str) -> str:
    with contextlib.suppress(metadata.PackageNotFoundError):
        return metadata.version(distribution)
    return ""


def _engine(kind: type[Engine]) -> Check:
    version, problem = "", kind.obstacle()
    with contextlib.suppress(ImportError, OSError):
        version = kind.version() if kind.installed() else ""
    if kind.module == "onnxruntime" and _version("onnxruntime") and _version("onnxruntime-gpu"):
        problem = (
            "onnxruntime and onnxruntime-gpu overwrite each other. "
            "Run: pip uninstall onnxruntime onnxruntime-gpu && pip install '.[gpu]'"
        )
    return Check(kind.name, version, problem, "" if problem else ", ".join(kind.precisions()))


def _parts(simulators: Mapping[str, str]) -> list[Check]:
    torch, rtx = _version("torch"), _version("tensorrt-rtx")
    lacking = next(
        (name for name in ("torch", "timm", "onnxscript", "numba") if not _version(name)), ""
    )
    return [
        Check("training", torch, str(MissingExtraError(lacking, "train")) if lacking else ""),
        *(
            Check(name, _version(name), why, f"drive --sim {name}")
            for name, why in simulators.items()
        ),
        Check(
            "building ahead",
            rtx,
            "" if rtx else str(MissingExtraError("tensorrt-rtx", "rtx")),
            "export-model --target tensorrt, with no GPU",
        ),
    ]
