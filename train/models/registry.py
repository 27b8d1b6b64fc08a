"""Architectures by name."""

import difflib
import functools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from torch import nn

from ...runtime.errors import SettingError
from ..recipe import PAPER_RATE, Recipe
from .timm_backbone import TimmBackbone, check_timm_name, named_model, sized_model

TIMM_PREFIX = "timm:"
# Networks with batch norm take a higher rate than those with layer norm.
FAMILY_RATES = {
    **dict.fromkeys(("cnn", "resnet"), 1e-3),
    **dict.fromkeys(("mobilenet", "efficientnet", "regnet", "convmixer"), 2e-3),
    **dict.fromkeys(("mixer", "gmlp", "fnet"), 4e-4),
    **dict.fromkeys(("convnext", "vit", "swin"), 2e-4),
}

# Takes the dropout rate. The module maps normalised [N,3,48,160] images to [N,C,H,W] features.
BackboneBuilder = Callable[[float], nn.Module]


def folder_name(architecture: str) -> str:
    return re.sub(r"[^\w.-]", "-", architecture)


@dataclass(frozen=True)
class Architecture:
    name: str
    family: str
    build: BackboneBuilder
    build_pretrained: BackboneBuilder | None = None
    head_width: int = 0  # of a hidden layer before the output; 0 for none
    paper_name: str = ""  # where that is more than another spelling
    own_rate: float | None = None
    local_contrast: bool = False  # it suits small kernels, and hinders a patch embedding

    def completed(self, recipe: Recipe) -> Recipe:
        """With whatever the recipe leaves to the architecture."""
        rate = recipe.learning_rate or self.own_rate or FAMILY_RATES.get(self.family, PAPER_RATE)
        local = self.local_contrast if recipe.local_contrast is None else recipe.local_contrast
        return msgspec.structs.replace(recipe, learning_rate=rate, local_contrast=local)

    @property
    def folder_name(self) -> str:
        return folder_name(self.name)


ARCHITECTURES: dict[str, Architecture] = {}
_SIZES: list[Architecture] = []


def register(architecture: Architecture) -> None:
    ARCHITECTURES[architecture.name] = architecture


def register_sizes(sizes: list[Architecture]) -> list[str]:
    """Further sizes of a listed architecture: found by name, but not listed themselves."""
    _SIZES.extend(sizes)
    return [size.name for size in sizes]


def from_timm(name: str, family: str, timm_name: str, **changes: Any) -> Architecture:
    def build(dropout: float, pretrained: bool = False) -> nn.Module:
        return TimmBackbone(named_model(timm_name, pretrained=pretrained, **changes), dropout)

    return Architecture(name, family, build, functools.partial(build, pretrained=True))


def timm_sized(
    name: str, family: str, class_name: str, paper_name: str = "", **sizes: Any
) -> Architecture:
    """One of timm's families, at a size of ours."""

    def build(dropout: float) -> nn.Module:
        return TimmBackbone(sized_model(class_name, **sizes), dropout)

    return Architecture(name, family, build, paper_name=paper_name)


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def find_architecture(name: str) -> Architecture:
    """Case and punctuation do not matter, except after `timm:`."""
    if name.lower().startswith(TIMM_PREFIX):
        timm_name = name[len(TIMM_PREFIX) :]
        check_timm_name(timm_name)
        return from_timm(TIMM_PREFIX + timm_name, "timm", timm_name)
    by_spelling = {
        _plain(spelling): architecture
        for architecture in (*ARCHITECTURES.values(), *_SIZES)
        for spelling in (architecture.name, architecture.paper_name)
        if spelling
    }
    wanted = _plain(name)
    if wanted in by_spelling:
        return by_spelling[wanted]
    near = [spelling for spelling in by_spelling if wanted and spelling.startswith(wanted)]
    nearest = dict.fromkeys(
        by_spelling[spelling].name
        for spelling in near or difflib.get_close_matches(wanted, by_spelling)
    )
    advice = (
        f"Did you mean {' or '.join(nearest)}?" if nearest else "`steerline models` lists them."
    )
    raise SettingError(f"There is no architecture {name!r}. {advice}")


def find_architectures(names: Sequence[str], everything: Iterable[str]) -> list[Architecture]:
    """Each once, in order. A name may be a list with commas, or "all" for `everything`."""
    given = [name.strip() for each in names for name in each.split(",") if name.strip()]
    if names and not given:
        raise SettingError("--arch names no architecture. `steerline models` lists them.")
    spelt = (everything if name.lower() == "all" else [name] for name in given)
    found = (find_architecture(name) for each in spelt for name in each)
    return list({each.name: each for each in found}.values())
