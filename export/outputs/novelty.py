"""How unlike the training data a view is.

It is the Mahalanobis distance from the training views, in the network's own last features and in the
colours of a coarse grid, which normalisation hides from the network. It is scaled so
that 1 is the edge of what the held-out road gives.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from ...runtime.arrays import Floats, Pixels
from ...runtime.camera import VIEW_HEIGHT, VIEW_SHAPE, VIEW_WIDTH
from ...runtime.parity import NOVELTY
from ...runtime.progress import Progress
from ...train.machine import mixed_precision
from ...train.models import SteeringNetwork
from ...train.samples import Samples
from ...train.threads import shared_cores
from .base import ExtraOutput, register

VIEWS = 2048  # of training, and half as many of each kind of validation
MAX_FEATURES = 128  # of the channels, so that a large model pays no more
_ROWS, _COLUMNS = 3, 4  # of the grid
SHRINKAGE = 0.02  # of each variance; it keeps rounding from looking novel
PLAIN_QUANTILE, AUGMENTED_QUANTILE = 0.995, 0.9


def _describe(image: Tensor, features: Tensor) -> Tensor:
    means = features.float().mean(dim=(2, 3))
    # In two steps, which follow the pixels' order in memory.
    bands = image.float().reshape(-1, _ROWS, VIEW_HEIGHT // _ROWS, 3 * VIEW_WIDTH).mean(dim=2)
    cells = bands.reshape(-1, _ROWS * _COLUMNS, VIEW_WIDTH // _COLUMNS, 3).mean(dim=2)
    return torch.cat([means[:, :MAX_FEATURES], cells.flatten(1) / 255], dim=1)


@register
class Novelty(ExtraOutput):
    """Zero until it is calibrated."""

    output = NOVELTY

    def __init__(self, network: SteeringNetwork) -> None:
        super().__init__(network)
        blank = torch.zeros(1, *VIEW_SHAPE, dtype=torch.uint8)
        with torch.no_grad():
            count = _describe(blank, network.features(blank)).shape[1]
        self.centre = torch.nn.Buffer(torch.zeros(count))
        self.whitening = torch.nn.Buffer(torch.zeros(count, count))

    def forward(self, image: Tensor, features: Tensor) -> Tensor:
        distance: Tensor = ((_describe(image, features) - self.centre) @ self.whitening).norm(dim=1)
        return distance

    def calibrate(
        self, network: SteeringNetwork, training: Samples, held_out: Samples, progress: Progress
    ) -> None:
        """Training's own augmentation counts as familiar: the network has learnt to steer through it."""
        done = 0

        def described(batches: Iterable[Pixels | Tensor]) -> Floats:
            nonlocal done
            parts = []
            with shared_cores() as fit_threads:
                for views in map(torch.as_tensor, batches):
                    fit_threads()
                    with torch.no_grad(), mixed_precision(torch.device("cpu")):
                        parts.append(_describe(views, network.features(views)).numpy())
                    done += len(views)
                    progress("Calibrating novelty", min(done, 2 * VIEWS), 2 * VIEWS)
            return np.concatenate(parts).astype(np.float64)

        known = described(training.augmented(VIEWS))
        centre, covariance = known.mean(axis=0), np.cov(known.T)
        variances = covariance.diagonal()
        covariance = covariance + SHRINKAGE * np.diag(variances + 0.1 * variances.mean() + 1e-12)
        whitening = np.linalg.cholesky(np.linalg.inv(covariance))

        def edge(batches: Iterable[Pixels | Tensor], quantile: float) -> float:
            distances = np.linalg.norm((described(batches) - centre) @ whitening, axis=1)
            return float(np.quantile(distances, quantile))

        plain = edge(np.split(held_out.plain(VIEWS // 2, seed=2)[0], VIEWS // 128), PLAIN_QUANTILE)
        augmented = edge(held_out.augmented(VIEWS // 2), AUGMENTED_QUANTILE)
        self.centre.copy_(torch.from_numpy(centre))
        self.whitening.copy_(torch.from_numpy(whitening / max(plain, augmented, 1e-6)))
