"""A training run on disk: its settings in run.json, and its state in one checkpoint."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import safetensors
import safetensors.torch
import torch

from ..runtime.camera import Camera, Vehicle
from ..runtime.errors import RunError, TraceError
from ..runtime.jobs import claimed_job
from ..runtime.manifest import Stretch, Teacher
from ..runtime.storage import checksum, read_document, staged_file, write_document
from ..traces import Places, Trace, find_traces
from ..traces.rigs import on_one_rig
from ..traces.trace import PARAMS_FILE
from .models import SteeringNetwork, find_architecture
from .recipe import Recipe

RUN_FORMAT = 2
SETTINGS_FILE = "run.json"
CHECKPOINT_FILE = "checkpoint.safetensors"
DIVERGED_FILE = "diverged.txt"
RUNS_FOLDER = Path("runs")

_LOCK_PATIENCE = 120.0  # s; shared storage keeps the lock of a node that has died for a while
_CURE = "Copy the run again, or train into a new folder."


class RunSettings(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = RUN_FORMAT
    architecture: str
    recipe: Recipe
    camera: Camera
    vehicle: Vehicle
    traces: dict[str, str]  # fingerprint to the folder where it was found
    training: tuple[Stretch, ...]
    validation: tuple[Stretch, ...]
    teacher: Teacher | None = None


class Losses(msgspec.Struct, frozen=True):
    """Mean squared errors of curvature, in 1/m². A path's arcs are scaled to the `curvature`'s spread."""

    step: int
    training: float
    validation: float


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: RunSettings

    @classmethod
    def open(cls, folder: str | Path) -> "Run":
        folder = Path(folder)
        path = folder / SETTINGS_FILE
        if not path.is_file():
            raise RunError(f"{path} is missing. Name a run: a folder that `steerline train` wrote.")
        return cls(folder, read_document(path, RunSettings, RUN_FORMAT, RunError, _CURE))

    @classmethod
    @contextlib.contextmanager
    def claimed(cls, folder: Path, settings: RunSettings) -> Iterator["Run"]:
        """A new run, or the one already there if it has the same settings."""
        path = folder / SETTINGS_FILE
        with claimed_job(path, settings, _wherever_the_traces_are, _LOCK_PATIENCE):
            if cls.open(folder).settings.traces != settings.traces:
                write_document(path, settings)
            yield cls(folder, settings)

    @classmethod
    def newest(cls, architecture: str, under: Path = RUNS_FOLDER) -> "Run | None":
        checkpoints = sorted(
            under.glob(f"*/{CHECKPOINT_FILE}"), key=lambda path: -path.stat().st_mtime
        )
        runs = (cls.open(checkpoint.parent) for checkpoint in checkpoints)
        return next((run for run in runs if run.settings.architecture == architecture), None)

    def traces(self, places: Places = ()) -> list[Trace]:
        """The traces that it was trained on, from `places` if they have moved."""
        expected = self.settings.traces
        found = find_traces(places or [path for path in expected.values() if Path(path).is_dir()])
        by_fingerprint = {trace.fingerprint: trace for trace in found}
        for fingerprint, path in expected.items():
            if fingerprint not in by_fingerprint:
                raise TraceError(
                    f"{self.folder} was trained on {path}, which has moved or changed. "
                    "Say where its traces are now with --traces."
                )
        traces = on_one_rig([by_fingerprint[fingerprint] for fingerprint in expected])
        for trace in traces:
            if (trace.camera, trace.vehicle.body) != (self.settings.camera, self.settings.vehicle):
                raise TraceError(
                    f"{trace.folder / PARAMS_FILE} has changed since {self.folder} was trained. "
                    "Put it back, or train again."
                )
        return traces

    @property
    def has_checkpoint(self) -> bool:
        return (self.folder / CHECKPOINT_FILE).exists()

    def save(
        self, network: SteeringNetwork, optimiser: torch.optim.Optimizer, history: list[Losses]
    ) -> None:
        tensors = {f"network.{name}": value for name, value in network.state_dict().items()}
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser.{index}.{name}": value for name, value in state.items()}
        path = self.folder / CHECKPOINT_FILE
        try:
            with staged_file(path) as partial:
                safetensors.torch.save_file(
                    {name: value.contiguous() for name, value in tensors.items()},
                    partial,
                    {"history": msgspec.json.encode(history).decode()},
                )
        except safetensors.SafetensorError as problem:
            raise RunError(
                f"{path} cannot be written: {problem}. Make room on the disk, and repeat the command."
            ) from None

    @property
    def finished(self) -> bool:
        return self.history()[-1].step == self.settings.recipe.steps

    def history(self) -> list[Losses]:
        """The losses up to the checkpoint."""
        with self._checkpoint() as file:
            return msgspec.json.decode(file.metadata()["history"], type=list[Losses])

    def restore(
        self, network: SteeringNetwork, optimiser: torch.optim.Optimizer | None = None
    ) -> None:
        with self._checkpoint() as file:
            weights = {name: file.get_tensor(f"network.{name}") for name in network.state_dict()}
            for name, value in weights.items():
                if not value.isfinite().all():
                    raise RunError(
                        f"{self.folder / CHECKPOINT_FILE}: {name} is not finite. {_CURE}"
                    )
            network.load_state_dict(weights)
            if optimiser is not None:
                _restore_optimiser(optimiser, file)

    @contextlib.contextmanager
    def _checkpoint(self) -> Iterator[safetensors.safe_open]:
        path = self.folder / CHECKPOINT_FILE
        if not self.has_checkpoint:
            raise RunError(
                f"{self.folder} has no checkpoint yet. Run its `steerline train` command again."
            )
        try:
            with safetensors.safe_open(path, "pt") as file:
                yield file
        except (
            safetensors.SafetensorError,
            msgspec.DecodeError,
            KeyError,
            TypeError,
            RuntimeError,
        ) as problem:
            raise RunError(
                f"{path} is damaged, or is another network's: {problem}. {_CURE}"
            ) from None

    def checksum(self) -> str:
        self.history()  # says so if there is no checkpoint
        return checksum(self.folder / CHECKPOINT_FILE)

    def as_teacher(self) -> Teacher:
        return Teacher(self.settings.architecture, self.checksum())

    def network(self) -> SteeringNetwork:
        network = SteeringNetwork(
            find_architecture(self.settings.architecture), self.settings.recipe
        )
        self.restore(network)
        return network.eval()


def _restore_optimiser(optimiser: torch.optim.Optimizer, file: safetensors.safe_open) -> None:
    parameters = optimiser.param_groups[0]["params"]
    state: dict[int, dict[str, torch.Tensor]] = {}
    for key in file.keys():  # noqa: SIM118  (not a dict)
        if key.startswith("optimiser."):
            _, index, name = key.split(".")
            value, parameter = file.get_tensor(key), parameters[int(index)]
            # The fused update pairs elements by their place in memory, so the layouts must match.
            laid_out = value if name == "step" else torch.empty_like(parameter).copy_(value)
            state.setdefault(int(index), {})[name] = laid_out
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})


def _wherever_the_traces_are(settings: RunSettings) -> RunSettings:
    return msgspec.structs.replace(settings, traces=dict.fromkeys(settings.traces, ""))
