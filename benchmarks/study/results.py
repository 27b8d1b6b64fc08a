"""A study's folder. Its rows are small and stand alone, so they can be kept without the weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from ...runtime.driver import Measured
from ...runtime.errors import SteerlineError
from ...runtime.storage import read_document, write_document
from ...train import Recipe
from ...train.models import ARCHITECTURES, Architecture
from ...train.models.registry import folder_name
from ...train.sweep import Trial
from ..driving.closed_loop import ControlledScore
from ..peers import Comparison
from .protocol import Protocol

STUDY_FORMAT = 2
SETTINGS_FILE = "study.json"


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = STUDY_FORMAT
    protocol: Protocol
    trained_in: tuple[str, ...]
    tested_in: tuple[str, ...]
    traces: dict[str, list[str]] | None  # fingerprints by folder; None for generated roads


class Row(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = STUDY_FORMAT
    architecture: str
    kind: str
    parameters: int
    multiply_adds: int
    recipe: Recipe
    validation_loss: float | None = None  # 1/m². None: it diverged, and nothing below is known
    model: Measured | None = None
    conditions: dict[str, ControlledScore] = {}
    latency: Comparison | None = None

    @property
    def whole(self) -> bool:
        return self.validation_loss is None or self.latency is not None


class Search(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = STUDY_FORMAT
    architecture: str
    kind: str
    trials: list[Trial]


class ConditionResult(msgspec.Struct, frozen=True, kw_only=True):
    """One condition of a row that is not finished."""

    format_version: int = STUDY_FORMAT
    model: Measured
    score: ControlledScore


class Results(msgspec.Struct, frozen=True):
    settings: Settings
    rows: list[Row]
    searches: list[Search]


_Document = TypeVar("_Document", Settings, Row, Search, ConditionResult)
_Result = TypeVar("_Result", Row, Search)


def read(path: Path, kind: type[_Document]) -> _Document | None:
    if not path.exists():
        return None
    cure = "Delete it, and run the study again."
    return read_document(path, kind, STUDY_FORMAT, SteerlineError, cure)


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    @property
    def traces(self) -> Path:
        return self.path / "traces"

    def runs(self, architecture: Architecture) -> Path:
        return self.path / "runs" / architecture.folder_name

    def bundle(self, architecture: Architecture) -> Path:
        return self.path / "bundles" / architecture.folder_name

    def driven(self, architecture: Architecture, condition: str) -> Path:
        return self.path / "driven" / architecture.folder_name / f"{condition}.json"

    def row(self, architecture: Architecture) -> Row | None:
        return read(self.path / "rows" / f"{architecture.folder_name}.json", Row)

    def search(self, architecture: Architecture) -> Search | None:
        return read(self.path / "searches" / f"{architecture.folder_name}.json", Search)

    def keep(self, architecture: Architecture, result: Row | Search) -> None:
        part = "rows" if isinstance(result, Row) else "searches"
        write_document(self.path / part / f"{architecture.folder_name}.json", result)

    def results(self, settings: Settings) -> Results:
        """Whatever is there, in the paper's order."""
        order = {name: place for place, name in enumerate(ARCHITECTURES)}

        def ordered(part: str, kind: type[_Result]) -> list[_Result]:
            paths = sorted(self.path.glob(f"{part}/[!.]*.json"))
            paths.sort(key=lambda path: order.get(path.stem, len(order)))
            # A copy under another name is no further model.
            return [
                found
                for path in paths
                if (found := read(path, kind)) and folder_name(found.architecture) == path.stem
            ]

        return Results(settings, ordered("rows", Row), ordered("searches", Search))
