"""How unlike the training data a view is, as a second output of the graph.

It is the Mahalanobis distance from the training views, in the network's own last features and in the
colours of a coarse grid, which normalisation hides from the network. It is scaled so
that 1 is the edge of what the held-out road gives.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from ..runtime.arrays import Floats, Pixels
from ..runtime.camera import VIEW_HEIGHT, VIEW_SHAPE, VIEW_WIDTH
from ..runtime.progress import Progress
from ..train.machine import mixed_precision
from ..train.models import SteeringNetwork
from ..train.samples import Samples
from ..train.threads import shared_cores

VIEWS = 2048  # of training, and half as many of each kind of validation
MAX_FEATURES = 128  # of the channels, so that a large model pays no more
_ROWS, _COLUMNS = 3, 4  # of the grid
SHRINKAGE = 0.02  # of each variance; it keeps rounding from looking novel
PLAIN_QUANTILE, AUGMENTED_QUANTILE = 0.995, 0.9


class WithNovelty(nn.Module):
    """Views in; curvature and novelty out. Until it is calibrated, the novelty is zero."""

    centre: Tensor
    whitening: Tensor

    def __init__(self, network: SteeringNetwork) -> None:
        super().__init__()
        self.network = network.eval()
        with torch.no_grad():
            count = self.describe(torch.zeros(1, *VIEW_SHAPE, dtype=torch.uint8))[1].shape[1]
        self.register_buffer("centre", torch.zeros(count))
        self.register_buffer("whitening", torch.zeros(count, count))

    def describe(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.network.features(image)
        means = features.float().mean(dim=(2, 3))
        # In two steps, which follow the pixels' order in memory.
        bands = image.float().reshape(-1, _ROWS, VIEW_HEIGHT // _ROWS, 3 * VIEW_WIDTH).mean(dim=2)
        cells = bands.reshape(-1, _ROWS * _COLUMNS, VIEW_WIDTH // _COLUMNS, 3).mean(dim=2)
        colours = cells.flatten(1) / 255
        return self.network.steer(features), torch.cat([means[:, :MAX_FEATURES], colours], dim=1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        curvature, description = self.describe(image)
        return curvature, ((description - self.centre) @ self.whitening).norm(dim=1)


def calibrated(
    network: SteeringNetwork, training: Samples, held_out: Samples, progress: Progress
) -> WithNovelty:
    """Training's own augmentation counts as familiar: the network has learnt to steer through it."""
    scored, done = WithNovelty(network), 0

    def described(batches: Iterable[Pixels | Tensor]) -> Floats:
        nonlocal done
        parts = []
        with shared_cores() as fit_threads:
            for views in batches:
                fit_threads()
                with torch.no_grad(), mixed_precision(torch.device("cpu")):
                    parts.append(scored.describe(torch.as_tensor(views))[1].numpy())
                done += len(views)
                progress("Calibrating novelty", min(done, 2 * VIEWS), 2 * VIEWS)
        return np.concatenate(parts).astype(np.float64)

    known = described(training.augmented(VIEWS))
    centre, covariance = known.mean(axis=0), np.cov(known.T)
    variances = covariance.diagonal()
    covariance = covariance + SHRINKAGE * np.diag(variances + 0.1 * variances.mean() + 1e-12)
    whitening = np.linalg.cholesky(np.linalg.inv(covariance))
    plain = np.split(held_out.plain(VIEWS // 2, seed=2)[0], VIEWS // 128)
    edge = max(
        np.quantile(np.linalg.norm((described(views) - centre) @ whitening, axis=1), quantile)
        for views, quantile in (
            (plain, PLAIN_QUANTILE),
            (held_out.augmented(VIEWS // 2), AUGMENTED_QUANTILE),
        )
    )
    scored.centre.copy_(torch.from_numpy(centre))
    scored.whitening.copy_(torch.from_numpy(whitening / max(edge, 1e-6)))
    return scored
