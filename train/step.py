"""One step of training, and on a GPU the same step as a CUDA graph."""

import torch
from torch import Tensor

from ..runtime.arrays import Floats, Pixels
from .machine import mixed_precision
from .models import SteeringNetwork
from .models.registry import TIMM_PREFIX
from .recipe import Recipe

_STEPS_BEFORE_RECORDING = 2  # they choose kernels and allocate the optimiser's state


def optimiser_for(network: torch.nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    # AdamW as published shrinks weights by the decay itself. PyTorch multiplies that by the
    # learning rate, and the paper's decays would then round to nothing in float32.
    decay = recipe.weight_decay / recipe.full_rate
    return torch.optim.AdamW(network.parameters(), recipe.full_rate, weight_decay=decay, fused=True)


def loss_of(network: SteeringNetwork, arcs: Tensor, labels: Tensor) -> Tensor:
    """Each arc's error counts as a share of its labels' spread. A label of NaN does not count."""
    errors = (arcs - labels.nan_to_num()) * labels.isfinite()
    return (errors / network.arc_scales).square().mean()


def train_step(
    network: SteeringNetwork,
    optimiser: torch.optim.Optimizer,
    views: Pixels | Tensor,
    labels: Floats | Tensor,
) -> Tensor:
    device = network.curvature_scale.device
    targets = torch.as_tensor(labels).to(device, non_blocking=True)
    optimiser.zero_grad()
    with mixed_precision(device):
        arcs = network(torch.as_tensor(views, device=device))
    loss = loss_of(network, arcs, targets)
    loss.backward()
    optimiser.step()
    return loss.detach()


class Stepper:
    def __init__(self, network: SteeringNetwork, optimiser: torch.optim.Optimizer) -> None:
        self._network, self._optimiser = network, optimiser

    def __call__(self, views: Pixels | Tensor, labels: Floats, rate: float) -> Tensor:
        """The loss, which the next step may overwrite."""
        self._optimiser.param_groups[0]["lr"] = rate
        return train_step(self._network, self._optimiser, views, labels)


class GraphedStepper(Stepper):
    """At 48×160, launching a step's kernels one by one takes longer than running them."""

    def __init__(self, network: SteeringNetwork, optimiser: torch.optim.Optimizer) -> None:
        super().__init__(network, optimiser)
        self._rate = torch.zeros_like(network.curvature_scale)
        optimiser.param_groups[0] |= {"lr": self._rate, "capturable": True}
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        self._taken = 0

    def __call__(self, views: Pixels | Tensor, labels: Floats, rate: float) -> Tensor:
        batch = torch.as_tensor(views), torch.from_numpy(labels)
        if not self._taken:
            self._inputs = [torch.empty_like(each, device=self._rate.device) for each in batch]
        for kept, new in zip(self._inputs, batch, strict=True):
            kept.copy_(new, non_blocking=True)
        self._rate.fill_(rate)
        if self._taken < _STEPS_BEFORE_RECORDING:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._loss = train_step(self._network, self._optimiser, *self._inputs)
            torch.cuda.current_stream().wait_stream(self._stream)
        else:
            if self._taken == _STEPS_BEFORE_RECORDING:
                self._optimiser.zero_grad()
                with torch.cuda.graph(self._graph, stream=self._stream):
                    self._loss = train_step(self._network, self._optimiser, *self._inputs)
            self._graph.replay()
        self._taken += 1
        return self._loss


def stepper_for(
    architecture: str, network: SteeringNetwork, optimiser: torch.optim.Optimizer
) -> Stepper:
    # Any other of timm's models may do in its forward pass what a graph cannot record.
    graphed = network.curvature_scale.is_cuda and not architecture.startswith(TIMM_PREFIX)
    return (GraphedStepper if graphed else Stepper)(network, optimiser)
