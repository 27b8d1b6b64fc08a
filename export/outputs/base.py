"""The contract of a further output, and the network that gives them all."""

from typing import ClassVar, TypeVar

import torch
from torch import Tensor, nn

from ...runtime.arrays import Floats, Pixels
from ...runtime.command import Command, FrameInfo
from ...runtime.errors import SettingError
from ...runtime.parity import CURVATURE, NOVELTY, PATH, Output
from ...runtime.poses import point_on_arc
from ...runtime.progress import Progress
from ...train.models import SteeringNetwork
from ...train.samples import Samples


class ExtraOutput(nn.Module):
    """`forward(image, features)` takes the views and the backbone's maps, and gives the output."""

    output: ClassVar[Output]

    def __init__(self, network: SteeringNetwork) -> None:
        super().__init__()

    def calibrate(
        self, network: SteeringNetwork, training: Samples, held_out: Samples, progress: Progress
    ) -> None:
        """Called at export, unless the network is untrained."""


_Kind = TypeVar("_Kind", bound=type[ExtraOutput])
EXTRA_OUTPUTS: dict[str, type[ExtraOutput]] = {}


# Names that a command, a request or the probes' file has another use for.
_RESERVED = {
    *(name for name in Command.__struct_fields__ if name != NOVELTY.name),
    *FrameInfo.__struct_fields__,
    *("image", "typical", "file", "allow_pickle"),
}


def register(kind: _Kind) -> _Kind:
    if kind.output.name in {*EXTRA_OUTPUTS, *_RESERVED}:
        raise SettingError(
            f"The name {kind.output.name!r} is taken. Give {kind.__name__}'s output another."
        )
    EXTRA_OUTPUTS[kind.output.name] = kind
    return kind


class WithOutputs(nn.Module):
    def __init__(
        self, network: SteeringNetwork, scale: float = 1.0, points: int | None = None
    ) -> None:
        """For a vehicle of that `scale`. A path keeps only its nearest `points`."""
        super().__init__()
        self.network = network.eval()
        self.extras = [kind(network) for kind in EXTRA_OUTPUTS.values()]
        self._modules_of_extras = nn.ModuleList(self.extras)
        self.arc_lengths = network.arc_lengths[:points]
        self._lengths = nn.Buffer(scale * torch.tensor(self.arc_lengths))
        path = [Output(PATH, (len(self.arc_lengths), 2))] if len(self.arc_lengths) > 1 else []
        self.outputs = (CURVATURE, *(extra.output for extra in self.extras), *path)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        features = self.network.features(image)
        arcs, points = self.network.arcs(features), len(self.arc_lengths)
        given = [
            arcs[:, self.network.steering_arc],
            *(extra(image, features) for extra in self.extras),
        ]
        if points > 1:
            given.append(torch.stack(point_on_arc(arcs[:, :points], self._lengths), dim=2))
        return tuple(given)

    def predict(self, views: Pixels) -> dict[str, Floats]:
        with torch.no_grad():
            columns = zip(*map(self.eval(), torch.from_numpy(views).split(64)), strict=True)
        given = {}
        for output, parts in zip(self.outputs, columns, strict=True):
            given[output.name] = values = torch.cat(parts).numpy()
            if values.shape[1:] != output.shape or values.dtype.name != "float32":
                raise SettingError(
                    f"{output.name} is declared as float32 {output.shape} for one view, and is "
                    f"{values.dtype} {values.shape[1:]}. Correct one of the two."
                )
        return given
