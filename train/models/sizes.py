"""How large an architecture is at 48×160."""

import functools

import msgspec
import torch
from torch.utils.flop_counter import FlopCounterMode

from ...runtime.camera import VIEW_SHAPE
from ..recipe import Recipe
from .network import SteeringNetwork
from .registry import Architecture


class Size(msgspec.Struct, frozen=True):
    name: str
    family: str
    parameters: int
    multiply_adds: int  # for one view


@functools.cache
def size_of(architecture: Architecture, recipe: Recipe) -> Size:
    with torch.device("meta"), torch.no_grad():  # shapes only: no weights are made
        network = SteeringNetwork(architecture, recipe).eval()
        with FlopCounterMode(display=False) as counter:
            network(torch.zeros(1, *VIEW_SHAPE, dtype=torch.uint8))
    return Size(
        architecture.name,
        architecture.family,
        network.parameter_count(),
        counter.get_total_flops() // 2,
    )
