"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option
from typer.core import TyperCommand


def png_path(path: Path | None) -> Path | None:
    """Checked before the work starts, and so that a slip cannot overwrite another kind of file."""
    if path is not None and (path.suffix.lower() != ".png" or path.is_dir()):
        raise BadParameter("name a .png file.")
    return path


class Lenient(TyperCommand):
    """Takes what Typer has no way to say: --ray with no address, and --traces with several."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        filled = [
            "--ray=local" if given == "--ray" and following.startswith("-") else given
            for given, following in zip(args, [*args[1:], "-"], strict=False)
        ]
        several = {name for each in self.params if each.multiple for name in each.opts}
        further = _further_traces(filled, several & {"--traces", "--test-traces"})
        if further and self._lacks_argument(ctx, _spelt_out(filled, further)):
            further.popitem()  # as in `drive --traces DIR BUNDLE`
        return super().parse_args(ctx, _spelt_out(filled, further))

    def _lacks_argument(self, ctx: Any, args: list[str]) -> bool:
        given = self.make_parser(ctx).parse_args(args)[0]
        arguments = (each for each in self.params if each.param_type_name == "argument")
        return any(not isinstance(given.get(str(each.name)), str) for each in arguments)


def _further_traces(args: list[str], options: set[str]) -> dict[int, str]:
    """The places of what a shell made of `--traces drives/*`, after the first, and their option."""
    further, option, values = {}, "", 0
    for place, given in enumerate(args):
        if given.startswith("-"):
            option, joined, _ = given.partition("=")
            values = len(joined)
        else:
            values += 1
            if values > 1 and option in options:
                further[place] = option
    return further


def _spelt_out(args: list[str], further: dict[int, str]) -> list[str]:
    return [f"{further[at]}={given}" if at in further else given for at, given in enumerate(args)]


Ray = Annotated[
    str | None,
    Option(metavar="[ADDRESS]", help="Run on Ray: a head's HOST:PORT, or alone for one here."),
]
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
EngineName = Annotated[
    str | None, Option(help="One from `steerline doctor`. By default the fastest here.")
]
PrecisionName = Annotated[
    str | None,
    Option(help="float32, bfloat16, float16 or int8. By default the fastest that passed the gate."),
]
TrustEngines = Annotated[
    bool, Option("--trust-engines", help="Load the TensorRT engines in the bundle. They are code.")
]
AllowUntrained = Annotated[
    bool, Option("--allow-untrained", help="Accept a bundle with random weights.")
]

Arch = Annotated[str, Option(help="One from `steerline models`, or timm:NAME.")]
RecipeName = Annotated[str, Option(help="robust, paper, or a .toml file. Other options change it.")]
Steps = Annotated[int | None, Option(help="The schedule scales with it.")]
BatchSize = Annotated[int | None, Option(help="Views per step.")]
Seed = Annotated[int | None, Option(help="Of the weights and the samples.")]
Pretrained = Annotated[
    bool | None, Option("--pretrained", help="Start from timm's weights, which are downloaded.")
]

Record = Annotated[
    Path | None,
    Option(metavar="DIR", help="Keep each view and its command, for `steerline replay`."),
]
RecordMegabytes = Annotated[int, Option(help="Beyond this, the oldest of the recording goes.")]
TransportName = Annotated[str | None, Option(help="local, rest or grpc. By default the fastest.")]

HeldOut = Annotated[
    bool, Option("--held-out", help="Keep to the stretches that training set aside.")
]
Exact = Annotated[
    bool, Option("--exact", help="Render generated roads from the true pose, with no warping.")
]


def scaled(summary: str, usual: float) -> Any:
    """An option whose default is a road car's, times the vehicle's scale."""
    return Option(help=summary, show_default=f"{usual:g} at full scale")


Speed = Annotated[float | None, scaled("In m/s.", 10)]
Length = Annotated[float | None, scaled("Of an episode, in metres.", 100)]
SteeringLag = Annotated[
    float, Option(help="The wheel's time constant.", rich_help_panel="Time in the loop")
]
