"""How a network is trained, as one typed value that is saved with the run."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from ..runtime.errors import MALFORMED, SettingError, check_choices, check_positive, no_such
from ..runtime.road_ahead import MIN_POINTS
from .appearance import LOOKS

PAPER_RATE = 1e-3
WARM_UP_SHARE = 0.02
# A short run warms up for longer, or Adam's first steps at the full rate can kill every ReLU.
_SHORT_WARM_UP_STEPS, _SHORT_WARM_UP_SHARE = 20, 0.2
DECAY_POINTS = (0.6, 0.8, 0.93)
MAX_POINTS = 16  # of a path
_CAME_WITH_THE_PATH = ("path", "max_shake", "lighting", "veils")


class Recipe(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The defaults are the paper's recipe."""

    name: str = "paper"
    steps: int = 600_000
    batch_size: int = 64
    learning_rate: float | None = PAPER_RATE  # None: the architecture's own
    weight_decay: float = 1e-6  # the share that weights lose in a step at the full rate
    dropout: float = 0.0
    seed: int = 0
    pretrained: bool = False  # start from timm's weights
    head: Literal["pooled", "spatial"] = "pooled"
    local_contrast: bool | None = False  # normalise each part of a view. None: as suits the network
    # Recovery views: standard deviations of the pose, and how far ahead the label rejoins the path.
    # Lengths are a road car's, and follow the vehicle's scale.
    offset_spread: float = 0.6  # m
    heading_spread: float = 0.045  # rad
    look_ahead: float = 10.0  # m
    path: tuple[float, ...] = ()  # m along the road, to each further point that is predicted
    colour_jitter: float = 1.0  # 0 turns it off
    mirror: bool = False  # half of the views; it puts the car in the other lane
    bend_weight: float = 0.0  # how much more often a typical bend is sampled than a straight
    camera_shake: float = 0.0  # rows of the view, as a standard deviation
    max_shake: float | None = None  # rad; through a wide lens a row is more than a car pitches
    # The share of views that each of `appearance.LOOKS` changes.
    lighting: float = 0.0
    veils: float = 0.0
    styles: float = 0.0
    blur: float = 0.0
    noise: float = 0.0

    def __post_init__(self) -> None:
        check_choices(self)
        check_positive(self, "steps", "look_ahead")
        optional = ("learning_rate", "max_shake")
        check_positive(self, *(name for name in optional if getattr(self, name) is not None))
        fits = MIN_POINTS <= len(set(self.path)) <= MAX_POINTS
        if self.path and not (fits and all(1 <= each <= 200 for each in self.path)):
            raise SettingError(
                f"path must be empty, or {MIN_POINTS} to {MAX_POINTS} distances from 1 to 200 m"
            )
        for name, low, high in (
            ("batch_size", 2, 8192),
            ("seed", 0, 2**32),
            ("weight_decay", 0, 1),
            ("dropout", 0, 0.9),
            ("offset_spread", 0, 10),
            ("heading_spread", 0, 0.5),
            ("colour_jitter", 0, 2),
            ("bend_weight", 0, 100),
            ("camera_shake", 0, 10),
            *((look, 0, 1) for look in LOOKS),
        ):
            if not low <= getattr(self, name) <= high:
                raise SettingError(
                    f"{name} must be from {low} to {high}, not {getattr(self, name)}"
                )

    @property
    def arc_lengths(self) -> tuple[float, ...]:
        """The network gives the arc to the road at each of these distances, nearest first."""
        return tuple(sorted({self.look_ahead, *self.path}))

    @property
    def steering_arc(self) -> int:
        """Which of those is the `curvature`."""
        return self.arc_lengths.index(self.look_ahead)

    def as_begun(self, saved: "Recipe") -> "Recipe":
        """For resuming. Work stored with no path goes on with the defaults that it began with."""
        usual = RECIPES["robust"]
        if saved.path or saved.name != usual.name:
            return self
        unchanged = (
            name for name in _CAME_WITH_THE_PATH if getattr(self, name) == getattr(usual, name)
        )
        return msgspec.structs.replace(self, **{name: getattr(saved, name) for name in unchanged})

    @property
    def full_rate(self) -> float:
        return self.learning_rate or PAPER_RATE

    def learning_rate_at(self, step: int) -> float:
        done = step / self.steps
        if done < WARM_UP_SHARE or (step < _SHORT_WARM_UP_STEPS and done < _SHORT_WARM_UP_SHARE):
            return self.full_rate / 10
        return self.full_rate / 4.0 ** sum(done >= point for point in DECAY_POINTS)


RECIPES = {
    "paper": Recipe(),
    "robust": Recipe(
        name="robust",
        steps=5000,
        learning_rate=None,
        weight_decay=0.0,
        local_contrast=None,
        look_ahead=8.0,
        path=(5.0, 8.0, 12.0, 17.0, 24.0, 33.0),
        head="spatial",
        bend_weight=3.0,
        camera_shake=2.0,
        max_shake=0.012,
        lighting=0.9,
        veils=0.6,
        styles=0.3,
        blur=0.15,
        noise=0.3,
    ),
}


def _is_file(name: str | Path) -> bool:
    return Path(name).suffix.lower() == ".toml"


def stated_in(name: str | Path) -> dict[str, Any]:
    """The fields that a recipe's file gives, unchecked. A built-in recipe gives only its name."""
    if not _is_file(name):
        return {"name": name}
    try:
        return dict(msgspec.toml.decode(Path(name).read_text("utf-8-sig")))
    except MALFORMED as problem:
        raise SettingError(f"{name} is not TOML in UTF-8: {problem}. Mend it.") from None


def named_recipe(name: str | Path = "robust", **changes: Any) -> Recipe:
    """A built-in recipe or a TOML file, with any changes that are not None.

    A file holds changes to the built-in recipe that it gives as `name`.
    """
    source, saved = name if _is_file(name) else "The recipe", stated_in(name)
    base = str(saved.get("name", "robust"))
    if base not in RECIPES:
        raise no_such("recipe", base, [*RECIPES, "or a .toml file"])
    given = {field: value for field, value in changes.items() if value is not None}
    try:
        return msgspec.convert(
            msgspec.structs.asdict(RECIPES[base]) | saved | given, Recipe, strict=False
        )
    except msgspec.ValidationError as problem:
        known = ", ".join(Recipe.__struct_fields__)
        fields = f" Its fields are {known}." if "unknown field" in str(problem) else ""
        raise SettingError(f"{source} is not valid: {problem}.{fields}") from None
