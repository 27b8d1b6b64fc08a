"""One step of training, and on a GPU the same step as a CUDA graph."""

import torch
from torch import Tensor

from ..runtime.arrays import Floats, Pixels
from .machine import mixed_precision
from .models import SteeringNetwork
from .models.registry import TIMM_PREFIX
from .recipe import Recipe

_STEPS_BEFORE_RECORDING = 2  # they choose kernels and allocate the optimiser's state
_SQUARED_UP_TO = 0.1


def optimiser_for(network: torch.nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    # AdamW as published shrinks weights by the decay itself. PyTorch multiplies that by the
    # learning rate, and the paper's decays would then round to nothing in float32.
    decay = recipe.weight_decay / recipe.full_rate
    return torch.optim.AdamW(network.parameters(), recipe.full_rate, weight_decay=decay, fused=True)


def scaled_errors(network: SteeringNetwork, arcs: Tensor, labels: Tensor) -> Tensor:
    """As shares of each arc's spread. A label of NaN gives no error."""
    return torch.where(labels.isnan(), 0.0, arcs - labels) / network.arc_scales


def _path_loss(errors: Tensor) -> Tensor:
    """Huber's. Where the far road is hidden, its errors are large, and their squares would rule."""
    return 2 * torch.nn.functional.huber_loss(
        errors, torch.zeros_like(errors), delta=_SQUARED_UP_TO
    )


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
    errors = scaled_errors(network, arcs, targets)
    squared = errors.square().mean()
    loss = _path_loss(errors) if len(network.arc_lengths) > 1 else squared
    loss.backward()
    optimiser.step()
    return squared.detach()


class Stepper:
    def __init__(self, network: SteeringNetwork, optimiser: torch.optim.Optimizer) -> None:
        self._network, self._optimiser = network, optimiser

    def __call__(self, views: Pixels | Tensor, labels: Floats, rate: float) -> Tensor:
        """The mean squared error, which the next step may overwrite."""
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
