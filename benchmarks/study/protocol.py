"""What a study does to each architecture, and the presets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import msgspec

from ...runtime.engines import ENGINES
from ...runtime.errors import SettingError, no_such
from ...runtime.manifest import Precision
from ...train import Recipe, named_recipe
from ...train.models import Architecture, find_architectures
from ...train.models.registry import FAMILY_RATES
from ...train.recipe import stated_in

CONVOLUTIONAL, PATCH_BASED, OTHER = "convolutional", "patch-based", "other"
_KINDS = {
    **dict.fromkeys(
        ("cnn", "mobilenet", "resnet", "efficientnet", "regnet", "convnext"), CONVOLUTIONAL
    ),
    **dict.fromkeys(("convmixer", "vit", "swin", "mixer", "gmlp", "fnet"), PATCH_BASED),
}
PAPER_ARCHITECTURES = (
    *("cnn", "mobilenetv2", "resnet18", "resnet34", "efficientnet", "efficientnetv2"),
    *("regnet-y004", "regnet-y016", "convnext", "convmixer-tiny", "convmixer-s"),
    *("vit-tiny", "vit-s", "swin-tiny", "swin-s", "mixer-tiny", "mixer-s"),
    *("gmlp-tiny", "gmlp-s", "fnet-tiny", "fnet-s"),
)
MAX_EPISODES = 10_000


def kind_of(architecture: Architecture) -> str:
    return _KINDS.get(architecture.family, OTHER)


class Roads(msgspec.Struct, frozen=True, kw_only=True):
    """What is generated for a study that is given no traces. Drives are counted per condition."""

    training_drives: int
    test_drives: int
    length: float  # m
    frame_rate: float


class Protocol(msgspec.Struct, frozen=True, kw_only=True):
    preset: str
    architectures: tuple[str, ...]  # unless others are asked for
    recipe: Recipe
    # By family. Without them, every architecture is searched, and its best trial drives.
    learning_rates: dict[str, float] = {}
    also_searched: tuple[str, ...] = ()  # for the box plot alone, so that budgets stay equal
    roads: Roads
    episodes: int = 200  # in each condition
    control_rate: float = 30.0  # Hz, of the simulator
    timed_frames: int = 300
    engine: str = "openvino"
    precision: str | None = None  # by default the lowest that passes the gate

    def __post_init__(self) -> None:
        if not 0 < self.episodes <= MAX_EPISODES:
            raise SettingError(f"Ask for 1 to {MAX_EPISODES:,} episodes.")
        for name, choices in (("engine", [*ENGINES]), ("precision", get_args(Precision))):
            if getattr(self, name) not in (None, *choices):
                raise no_such(name, getattr(self, name), choices)

    def searches(self, architecture: str) -> bool:
        return not self.learning_rates or architecture in self.also_searched

    def recipe_for(self, architecture: Architecture) -> Recipe:
        rate = self.learning_rates.get(architecture.family, self.recipe.full_rate)
        return msgspec.structs.replace(self.recipe, learning_rate=rate)

    def as_begun(self, saved: "Protocol") -> "Protocol":
        """A family that was registered since a study began is no change to its settings."""
        known = saved.learning_rates or self.learning_rates
        rates = {family: rate for family, rate in self.learning_rates.items() if family in known}
        recipe = self.recipe.as_begun(saved.recipe)
        return msgspec.structs.replace(self, learning_rates=rates, recipe=recipe)

    def chosen(self, names: Sequence[str]) -> list[Architecture]:
        return find_architectures(names or self.architectures, PAPER_ARCHITECTURES)


PRESETS = {
    "paper": Protocol(
        preset="paper",
        architectures=PAPER_ARCHITECTURES,
        recipe=named_recipe("paper"),
        # Five hours of driving to train on.
        roads=Roads(training_drives=180, test_drives=40, length=500.0, frame_rate=30.0),
    ),
    "cpu": Protocol(
        preset="cpu",
        architectures=PAPER_ARCHITECTURES,
        recipe=named_recipe("paper", steps=1000),
        learning_rates=FAMILY_RATES,
        also_searched=("cnn", "mobilenetv2", "vit-tiny", "mixer-tiny"),
        roads=Roads(training_drives=16, test_drives=10, length=300.0, frame_rate=15.0),
        control_rate=10.0,
        timed_frames=50,
    ),
    "smoke": Protocol(
        preset="smoke",
        architectures=("steernet", "mixer-tiny"),
        recipe=named_recipe("paper", steps=300, batch_size=16),
        learning_rates=FAMILY_RATES,
        also_searched=("steernet",),
        roads=Roads(training_drives=2, test_drives=1, length=300.0, frame_rate=10.0),
        episodes=10,
        control_rate=10.0,
        timed_frames=20,
    ),
}


def recipe_changes(recipe: Recipe) -> dict[str, Any]:
    """Its fields that differ from the built-in recipe of that name."""
    usual = msgspec.structs.asdict(named_recipe(recipe.name))
    return {
        name: value
        for name, value in msgspec.structs.asdict(recipe).items()
        if value != usual[name]
    }


def named_protocol(
    preset: str,
    *,
    recipe: str | Path | None = None,
    steps: int | None = None,
    seed: int | None = None,
    episodes: int | None = None,
    engine: str | None = None,
    precision: str | None = None,
) -> Protocol:
    """A preset, with any changes that are not None.

    Another `recipe` keeps the preset's steps, batch size and rates, unless its file gives them.
    """
    if preset.lower() not in PRESETS:
        raise no_such("preset", preset, PRESETS)
    usual = PRESETS[preset.lower()]
    recipe = recipe or usual.recipe.name
    budget = {"steps": usual.recipe.steps, "batch_size": usual.recipe.batch_size}
    whole = named_recipe(recipe)
    own = {field: getattr(whole, field) for field in stated_in(recipe) if field != "name"}
    trained = named_recipe(
        recipe,
        **budget
        | own
        | ({} if seed is None else {"seed": seed})
        | ({} if steps is None else {"steps": steps}),
    )
    changes: dict[str, Any] = {
        "recipe": trained,
        "episodes": episodes,
        "engine": engine,
        "precision": precision,
    }
    if "learning_rate" in own:
        changes["learning_rates"] = dict.fromkeys(FAMILY_RATES, own["learning_rate"])
    given = {name: value for name, value in changes.items() if value is not None}
    return Protocol(**msgspec.structs.asdict(usual) | given)
