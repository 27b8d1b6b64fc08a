"""Arguments that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from .parsing import Group

if TYPE_CHECKING:
    from ..runtime.options import EngineOptions
    from ..train import Recipe


def png_path(path: Path | None) -> Path | None:
    """Checked before the work starts, and so that a slip cannot overwrite another kind of file."""
    if path is not None and (path.suffix.lower() != ".png" or path.is_dir()):
        raise BadParameter("name a .png file.")
    return path


def in_seconds(milliseconds: float | None) -> float | None:
    return None if milliseconds is None else milliseconds / 1000


Ray = Annotated[
    str | None,
    Option(metavar="[ADDRESS]", help="Run on Ray: a head's HOST:PORT, or alone for one here."),
]
Plot = Annotated[Path, Option(metavar="FILE", help="A PNG.", callback=png_path)]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON document.")]
Traces = Annotated[
    list[Path], Option(metavar="DIR", help="Traces, or folders of them: one or several.")
]
Target = Annotated[
    str,
    Argument(
        metavar="BUNDLE|URL", help="A bundle to serve for the occasion, or a running service."
    ),
]
Arch = Annotated[str, Option(help="One from `steerline models`, or timm:NAME.")]
Steps = Annotated[int | None, Option(help="The schedule scales with it.")]
Seed = Annotated[int | None, Option(help="Of the weights and the samples.")]


def engine_options(
    engine: Annotated[
        str | None, Option(help="One from `steerline doctor`. By default the fastest here.")
    ] = None,
    precision: Annotated[
        str | None,
        Option(
            help="float32, bfloat16, float16 or int8. By default the fastest that passed the gate."
        ),
    ] = None,
    trust_engines: Annotated[
        bool,
        Option("--trust-engines", help="Load the TensorRT engines in the bundle. They are code."),
    ] = False,
    allow_untrained: Annotated[
        bool, Option("--allow-untrained", help="Accept a bundle with random weights.")
    ] = False,
) -> "EngineOptions":
    from ..runtime.options import EngineOptions

    return EngineOptions(engine, precision, trust_engines, allow_untrained)


def recipe_options(
    recipe: Annotated[
        str, Option(help="robust, paper, or a .toml file. Other options change it.")
    ] = "robust",
    steps: Steps = None,
    batch_size: Annotated[int | None, Option(help="Views per step.")] = None,
    learning_rate: float | None = None,
    weight_decay: float | None = None,
    dropout: float | None = None,
    seed: Seed = None,
    pretrained: Annotated[
        bool | None, Option("--pretrained", help="Start from timm's weights, which are downloaded.")
    ] = None,
) -> "Recipe":
    changes = dict(locals())
    from ..train import named_recipe

    return named_recipe(changes.pop("recipe"), **changes)


EngineChoice = Annotated["EngineOptions", Group(engine_options)]
EngineForTiming = Annotated["EngineOptions", Group(engine_options, allow_untrained=True)]
_SEARCHED = {"learning_rate": None, "weight_decay": None, "dropout": None}
WholeRecipe = Annotated["Recipe", Group(recipe_options)]
SearchRecipe = Annotated["Recipe", Group(recipe_options, **_SEARCHED)]
StudentRecipe = Annotated[
    "Recipe", Group(recipe_options, **_SEARCHED, batch_size=None, pretrained=None)
]

Record = Annotated[
    Path | None,
    Option(metavar="DIR", help="Keep each view and its command, for `steerline replay`."),
]
RecordMegabytes = Annotated[int, Option(help="Beyond this, the oldest of the recording goes.")]
TransportName = Annotated[str | None, Option(help="local, rest or grpc. By default the fastest.")]

Sim = Annotated[
    str,
    Option(help="One from `steerline doctor`: fast, vista, or vista-raw with its black border."),
]
HeldOut = Annotated[
    bool, Option("--held-out", help="Keep to the stretches that training set aside.")
]
Exact = Annotated[
    bool, Option("--exact", help="Render generated roads from the true pose, with no warping.")
]


def scaled(summary: str, usual: float) -> Any:
    """An option whose default is a road car's, times the vehicle's scale."""
    return Option(help=summary, show_default=f"{usual:g} at full scale")


def speed_options(
    speed: Annotated[
        str | None,
        Option(
            metavar="M/S|recorded|safe:MAX",
            help="A fixed speed; the log's own; or the commands' safe_speed, up to MAX.",
            show_default="10 at full scale",
        ),
    ] = None,
) -> dict[str, Any]:
    """As changes to the rules of an episode."""
    given = (speed or "").strip().lower()
    if given in ("", "recorded"):
        return {"pace": given or None}
    try:
        number = float(given.removeprefix("safe:"))
    except ValueError:
        cure = "give m/s, `recorded`, or `safe:` and the highest speed, as in safe:16."
        raise BadParameter(cure, param_hint="--speed") from None
    return {"pace": "safe" if given.startswith("safe:") else "fixed", "speed": number}


Speed = Annotated[dict[str, Any], Group(speed_options)]
Length = Annotated[float | None, scaled("Of an episode, in metres.", 100)]
SteeringLag = Annotated[
    float | None,
    Option(
        help="The wheel's time constant.",
        show_default="the bundle's",
        rich_help_panel="Time in the loop",
    ),
]
