"""How a network is trained, as one typed value that is saved with the run."""

from typing import Any, Literal

import msgspec

from ..runtime.errors import SettingError, check_positive

WARM_UP_SHARE = 0.02
DECAY_POINTS = (0.6, 0.8, 0.93)


class Recipe(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The defaults are the paper's recipe."""

    name: str = "paper"
    steps: int = 600_000
    batch_size: int = 64
    learning_rate: float = 1e-3
    weight_decay: float = 1e-6
    dropout: float = 0.0
    seed: int = 0
    head: Literal["pooled", "spatial"] = "pooled"
    # Recovery views: standard deviations of the pose, and how far ahead the label rejoins the path.
    offset_spread: float = 0.6  # m
    heading_spread: float = 0.045  # rad
    look_ahead: float = 10.0  # m
    colour_jitter: float = 1.0  # 0 turns it off
    mirror: bool = False
    bend_weight: float = 0.0  # how much more often a typical bend is sampled than a straight

    def __post_init__(self) -> None:
        check_positive(self, "steps", "learning_rate", "look_ahead")
        for name, low, high in (
            ("batch_size", 2, 8192),
            ("seed", 0, 2**32),
            ("weight_decay", 0, 1),
            ("dropout", 0, 0.9),
            ("offset_spread", 0, 10),
            ("heading_spread", 0, 0.5),
            ("colour_jitter", 0, 2),
            ("bend_weight", 0, 100),
        ):
            if not low <= getattr(self, name) <= high:
                raise SettingError(
                    f"{name} must be from {low} to {high}, not {getattr(self, name)}"
                )

    def learning_rate_at(self, step: int) -> float:
        done = step / self.steps
        if done < WARM_UP_SHARE:
            return self.learning_rate / 10
        return self.learning_rate / 4.0 ** sum(done >= point for point in DECAY_POINTS)


RECIPES = {
    "paper": Recipe(),
    "robust": Recipe(name="robust", steps=5000, head="spatial", mirror=True, bend_weight=1.0),
}


def named_recipe(name: str = "robust", **changes: Any) -> Recipe:
    """A built-in recipe, with any changes that are not None."""
    if name not in RECIPES:
        raise SettingError(f"There is no recipe {name!r}. Choose from: {', '.join(RECIPES)}.")
    given = {field: value for field, value in changes.items() if value is not None}
    try:
        return msgspec.convert(msgspec.structs.asdict(RECIPES[name]) | given, Recipe)
    except msgspec.ValidationError as problem:
        raise SettingError(f"The recipe is not valid: {problem}.") from None
