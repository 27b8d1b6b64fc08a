"""Random brightness, contrast, saturation, hue and gamma, as one matrix and one table per view."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..runtime.arrays import Floats, Pixels
from ..runtime.camera import VIEW_WIDTH

# At strength 1. The first four are the largest factors either way.
BRIGHTNESS = 1.4
CONTRAST = 1.4
SATURATION = 1.6
GAMMA = 1.5
HUE = 0.3  # rad

MEAN_SAMPLE = np.s_[:, ::4, ::8, 1]  # enough pixels to give a view's mean level
_GREY = np.tile([0.299, 0.587, 0.114], (3, 1))
_DIAGONAL = np.full((3, 3), 1 / 3)
_ABOUT_DIAGONAL = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)
_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)


@dataclass(frozen=True)
class Jitter:
    """Each pixel becomes (matrix · pixel + lift · the view's mean) ^ gamma."""

    matrices: Floats
    lifts: Floats
    gammas: Floats

    @classmethod
    def draw(cls, count: int, strength: float, random: np.random.Generator) -> "Jitter":
        draws = random.uniform(-strength, strength, (5, count, 1, 1))
        brightness, contrast = BRIGHTNESS ** draws[0], CONTRAST ** draws[1]
        saturation, hue = SATURATION ** draws[2], HUE * draws[3]
        rotation = np.cos(hue) * (np.eye(3) - _DIAGONAL) + np.sin(hue) * _ABOUT_DIAGONAL + _DIAGONAL
        colour = (saturation * np.eye(3) + (1 - saturation) * _GREY) @ rotation
        lifts = brightness * (1 - contrast)
        return cls(brightness * contrast * colour, lifts.ravel(), GAMMA ** draws[4].ravel())

    def apply(self, views: Pixels) -> None:
        """Change `views` in place."""
        matrices = np.empty((len(views), 3, 4), np.float32)
        matrices[..., :3] = self.matrices
        matrices[..., 3] = (self.lifts * views[MEAN_SAMPLE].mean(axis=(1, 2)))[:, None]
        tables = (255 * _LEVELS ** self.gammas[:, None].astype(np.float32) + 0.5).astype(np.uint8)
        for view, matrix, table in zip(views, matrices, tables, strict=True):
            cv2.LUT(cv2.transform(view, matrix), table, view)


def shakes(count: int, rows: float, random: np.random.Generator) -> Floats:
    """Matrices [N,3,3] that pitch and roll a view, as a car on its springs or a hill does."""
    pitch, roll = random.normal(0, rows, (2, count))
    matrices = np.tile(np.eye(3), (count, 1, 1))
    matrices[:, 1, 0], matrices[:, 1, 2] = roll / (VIEW_WIDTH / 2), pitch - roll
    return matrices
