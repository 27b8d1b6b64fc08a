"""Random brightness, contrast, saturation, hue and gamma, as one matrix and one table per view."""

import cv2
import numpy as np

from ..runtime.arrays import Pixels

# At strength 1. The first four are the largest factors either way.
BRIGHTNESS = 1.4
CONTRAST = 1.4
SATURATION = 1.6
GAMMA = 1.5
HUE = 0.3  # rad

_GREY = np.tile([0.299, 0.587, 0.114], (3, 1))
_DIAGONAL = np.full((3, 3), 1 / 3)
_ABOUT_DIAGONAL = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)
_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)


def jitter_colours(views: Pixels, strength: float, random: np.random.Generator) -> None:
    """Change `views` in place."""
    draws = random.uniform(-strength, strength, (5, len(views), 1, 1))
    brightness, contrast = BRIGHTNESS ** draws[0], CONTRAST ** draws[1]
    saturation, hue = SATURATION ** draws[2], HUE * draws[3]
    rotation = np.cos(hue) * (np.eye(3) - _DIAGONAL) + np.sin(hue) * _ABOUT_DIAGONAL + _DIAGONAL
    colour = (saturation * np.eye(3) + (1 - saturation) * _GREY) @ rotation
    mean = views[:, ::4, ::8, 1].mean(axis=(1, 2))[:, None, None]
    lift = np.broadcast_to((1 - contrast) * mean, (len(views), 3, 1))
    matrices = (brightness * np.concatenate([contrast * colour, lift], axis=2)).astype(np.float32)
    tables = (255 * _LEVELS ** (GAMMA ** draws[4, :, 0]).astype(np.float32) + 0.5).astype(np.uint8)
    for view, matrix, table in zip(views, matrices, tables, strict=True):
        cv2.LUT(cv2.transform(view, matrix), table, view)
