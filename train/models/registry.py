"""Architectures by name."""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from ...runtime.errors import SettingError

# Takes the dropout rate. The module maps normalised [N,3,48,160] images to [N,C,H,W] features.
BackboneBuilder = Callable[[float], nn.Module]


@dataclass(frozen=True)
class Architecture:
    name: str
    family: str
    build: BackboneBuilder
    head_width: int = 0  # of a hidden layer before the output; 0 for none


ARCHITECTURES: dict[str, Architecture] = {}


def register(architecture: Architecture) -> None:
    ARCHITECTURES[architecture.name] = architecture


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def find_architecture(name: str) -> Architecture:
    """Case and punctuation do not matter."""
    by_spelling = {_plain(known): architecture for known, architecture in ARCHITECTURES.items()}
    if _plain(name) in by_spelling:
        return by_spelling[_plain(name)]
    nearest = [
        by_spelling[near].name for near in difflib.get_close_matches(_plain(name), by_spelling)
    ]
    advice = (
        f"Did you mean {' or '.join(nearest)}?"
        if nearest
        else f"Choose from: {', '.join(ARCHITECTURES)}."
    )
    raise SettingError(f"There is no architecture {name!r}. {advice}")
