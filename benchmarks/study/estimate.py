"""How long a study will take, from a few seconds of one network on its own workers."""

import statistics
from collections.abc import Sequence
from functools import partial

import msgspec
import numpy as np
import torch

from ...export import gate
from ...runtime.camera import VIEW_SHAPE
from ...runtime.hardware import this_machine
from ...runtime.pacing import FRAME_RATE, timed
from ...runtime.progress import Progress
from ...runtime.wording import counted
from ...sim_bridge import EpisodeRules
from ...train import Recipe
from ...train.loop import placed
from ...train.machine import tuned_for_training
from ...train.models import Architecture, SteeringNetwork, find_architecture
from ...train.models.sizes import size_of
from ...train.step import optimiser_for, stepper_for
from ...train.step_timer import spoken
from ...train.sweep import TRIALS
from ...train.workers import Workers
from .protocol import Protocol
from .results import StudyFolder

_YARDSTICK = "resnet18"
_UNCOUNTED_WORK = 150e6  # multiply-adds' worth of norms, activations and overheads in a view
# Only plain convolutions run as near the chip's peak as the yardstick does.
_PLAIN_FAMILIES, _OTHERS_COST = ("cnn", "resnet"), 1.8
_INT8_SHARE = 0.3  # of float32's time
_SECONDS_PER_STEP = 0.00015  # in the simulator and the service
_SECONDS_PER_EXPORT, _SECONDS_PER_SERVICE = 30.0, 4.0
_TIMED_STACKS = 3


class Estimate(msgspec.Struct, frozen=True):
    """In seconds, with every worker busy."""

    architectures: int  # that are still to do
    training: float = 0.0
    driving: float = 0.0  # with export and the gate
    timing: float = 0.0
    trains_on: str = ""

    def __str__(self) -> str:
        if not self.architectures:
            return "Every row is there already."
        return (
            f"{counted(self.architectures, 'architecture')} to do, in roughly "
            f"{spoken(self.training + self.driving + self.timing)}: {spoken(self.training)} "
            f"training on {self.trains_on}, {spoken(self.driving)} exporting and driving, and "
            f"{spoken(self.timing)} timing. Making and decoding the traces comes on top."
        )


def estimate_work(
    protocol: Protocol,
    architectures: Sequence[Architecture],
    conditions: int,
    folder: StudyFolder,
    workers: Workers,
) -> Estimate:
    if not architectures:
        return Estimate(0)
    recipe, label = protocol.recipe, "the estimate"
    step, device = workers.run(partial(_step_seconds, recipe), label, gpu=True)
    view = workers.run(partial(_view_seconds, recipe), label)
    driven = conditions * protocol.episodes * EpisodeRules(frame_rate=protocol.control_rate).steps
    gated = gate.VIEWS + gate.EPISODES * EpisodeRules().steps
    training = driving = 0.0
    yardstick = _work(find_architecture(_YARDSTICK), recipe)
    for architecture in architectures:
        size = _work(architecture, recipe) / yardstick
        searches = protocol.searches(architecture.name) and not folder.search(architecture)
        runs = (TRIALS if searches else 0) + (1 if protocol.learning_rates else 0)
        training += runs * recipe.steps * step * size
        driving += view * size * (gated + (gated + driven) * _INT8_SHARE)
        driving += driven * _SECONDS_PER_STEP + conditions * _SECONDS_PER_SERVICE
        driving += _SECONDS_PER_EXPORT
    timing = _TIMED_STACKS * (_SECONDS_PER_SERVICE + 1.3 * protocol.timed_frames / FRAME_RATE)
    return Estimate(
        len(architectures),
        training / (workers.gpus or workers.cores),
        driving / workers.cores,
        timing * len(architectures),
        device,
    )


def _work(architecture: Architecture, recipe: Recipe) -> float:
    cost = 1.0 if architecture.family in _PLAIN_FAMILIES else _OTHERS_COST
    return cost * (size_of(architecture, recipe).multiply_adds + _UNCOUNTED_WORK)


def _views(count: int) -> torch.Tensor:
    return torch.randint(0, 256, (count, *VIEW_SHAPE), dtype=torch.uint8)


def _device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{this_machine().processor}, {counted(torch.get_num_threads(), 'thread')}"


def _step_seconds(recipe: Recipe, progress: Progress) -> tuple[float, str]:
    network = placed(SteeringNetwork(find_architecture(_YARDSTICK), recipe))
    step = stepper_for(_YARDSTICK, network, optimiser_for(network, recipe))
    batch = (
        _views(recipe.batch_size),
        np.zeros((recipe.batch_size, len(recipe.arc_lengths)), np.float32),
    )
    with tuned_for_training():
        seconds = timed(lambda: float(step(*batch, recipe.full_rate)), 5)
    return min(seconds), _device_name(network.curvature_scale.device)


def _view_seconds(recipe: Recipe, progress: Progress) -> float:
    network, views = SteeringNetwork(find_architecture(_YARDSTICK), recipe), _views(16).numpy()
    return statistics.median(timed(lambda: network.predict(views), 3)) / len(views)
