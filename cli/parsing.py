"""What Typer has no way to say: options that make one value, --ray alone, and --traces with several."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from typer.core import TyperCommand


class Group:
    """In a parameter's annotation: `build`'s own parameters are the options, less the `fixed` ones."""

    def __init__(self, build: Callable[..., object], **fixed: object) -> None:
        self.build = functools.partial(build, **fixed)
        parameters = inspect.signature(build).parameters.values()
        self.options = [option for option in parameters if option.name not in fixed]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    groups, options = {}, []
    for name, parameter in inspect.signature(command).parameters.items():
        (note,) = getattr(parameter.annotation, "__metadata__", [None])
        if isinstance(note, Group):
            groups[name] = note
        options += note.options if isinstance(note, Group) else [parameter]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group.build(**{each.name: given.pop(each.name) for each in group.options})
        command(**given)

    by_name = [each.replace(kind=each.KEYWORD_ONLY) for each in options]
    run.__signature__ = inspect.Signature(by_name)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in options}
    return run


class Lenient(TyperCommand):
    """Takes --ray with no address, and --traces with several."""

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
