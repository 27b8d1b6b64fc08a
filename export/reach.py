"""How far along the road a network can tell where it goes."""

import numpy as np

from ..runtime.road_ahead import MIN_POINTS
from ..train.models import SteeringNetwork
from ..train.samples import Samples

VIEWS = 512
MAX_UNEXPLAINED = 0.5  # of the variance of an arc's labels


def points_in_reach(network: SteeringNetwork, training: Samples, held_out: Samples) -> int:
    """Past what the camera shows, a network gives the average road, which would pass for a straight one."""
    if (points := len(network.arc_lengths)) == 1:
        return 1
    views, labels = held_out.plain(VIEWS, seed=3)
    errors = np.ma.masked_invalid(network.predict_arcs(views, quick=True) - labels)
    unexplained = ((errors**2).mean(axis=0) / training.label_spreads() ** 2).filled(np.inf)
    nearest = max(MIN_POINTS, network.steering_arc + 1)
    return next((at for at in range(nearest, points) if unexplained[at] > MAX_UNEXPLAINED), points)
