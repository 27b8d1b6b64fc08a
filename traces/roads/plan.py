"""What a generated drive is made from. It is saved in the trace, so its world can be built again."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from ...runtime.errors import SettingError, TraceError, no_such
from ...runtime.storage import read_document
from .conditions import CONDITIONS

PLAN_FILE = "generated.json"
PLAN_FORMAT = 1
MAX_LENGTH = 3000.0  # m; a world is held in memory whole


class Pace(NamedTuple):
    cruise: tuple[float, float]  # m/s; each drive's is drawn from this range
    stretch: float  # straights and bends are this many times longer, and radii its square


ROADS = {"ordinary": Pace((10, 14), 1.0), "fast": Pace((28, 32), 3.0)}


class DrivePlan(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = PLAN_FORMAT
    condition: str
    seed: int = 0
    number: int = 0
    length: float = 500.0  # m
    frame_rate: float = 30.0
    road: str = "ordinary"

    def __post_init__(self) -> None:
        if self.condition not in CONDITIONS:
            raise no_such("condition", self.condition, CONDITIONS)
        if self.road not in ROADS:
            raise no_such("road", self.road, ROADS)
        if not 10 <= self.length <= MAX_LENGTH:
            raise SettingError(
                f"A drive is 10 to {MAX_LENGTH:.0f} m long. For more road, ask for more drives."
            )
        if not (10 <= self.frame_rate <= 120 and 0 <= self.seed < 2**63 and self.number >= 0):
            raise SettingError(
                "The frame rate must be 10 to 120 Hz, and the seed a whole number from 0."
            )

    @property
    def name(self) -> str:
        kind = "" if self.road == "ordinary" else f"-{self.road}"
        return f"{self.condition}{kind}-{self.seed}-{self.number:03}"


def read_plan(folder: Path) -> DrivePlan | None:
    """None for a trace that was not generated."""
    if not (folder / PLAN_FILE).is_file():
        return None
    return read_document(
        folder / PLAN_FILE, DrivePlan, PLAN_FORMAT, TraceError, "Generate the trace again."
    )
