"""Spoiling a camera's picture by degrees, to find where a model breaks. Training never uses this."""

import math
from collections.abc import Callable

import cv2
import msgspec
import numpy as np

from ..runtime.arrays import Floats, Indices, Pixels
from ..runtime.camera import VIEW_HEIGHT, VIEW_SHAPE, VIEW_WIDTH
from ..runtime.errors import SettingError, no_such

_ROWS, _COLUMNS = np.mgrid[:VIEW_HEIGHT, :VIEW_WIDTH]
_GRAIN = np.random.default_rng(0).standard_normal((4 * VIEW_HEIGHT, 4 * VIEW_WIDTH, 3), np.float32)


def _grain(episode: int, step: int) -> Floats:
    top, left = (
        (episode * 31 + step * 67) % (3 * VIEW_HEIGHT),
        (episode * 101 + step * 211) % (3 * VIEW_WIDTH),
    )
    return _GRAIN[top : top + VIEW_HEIGHT, left : left + VIEW_WIDTH]


def _darkness(view: Pixels, strength: float, episode: int, step: int) -> Floats:
    """Down to a twenty-fifth of the level, over the sensor's own noise."""
    return np.asarray(view * np.float32(0.04**strength) + 2 * strength * _grain(episode, step))


def _fog(view: Pixels, strength: float, episode: int, step: int) -> Floats:
    """Thicker towards the top, where the road is further off."""
    clear = np.exp(-strength * 4.5 / (1 + 2 * _ROWS[:, :1, None] / VIEW_HEIGHT)).astype(np.float32)
    return np.asarray(view * clear + 205 * (1 - clear))


def _glare(view: Pixels, strength: float, episode: int, step: int) -> Floats:
    """A low sun, which drifts across the top of the view."""
    column = VIEW_WIDTH * (0.5 + 0.45 * math.sin(2.4 * episode + step / 90))
    spread = ((_COLUMNS - column) ** 2 + _ROWS**2) / (15 + 30 * strength) ** 2
    return np.asarray(view + (strength / (1 + spread))[..., None] * (420, 390, 320), np.float32)


def _blur(view: Pixels, strength: float, episode: int, step: int) -> Pixels:
    return cv2.GaussianBlur(view, (0, 0), 4 * strength)


def _noise(view: Pixels, strength: float, episode: int, step: int) -> Floats:
    return np.asarray(view + 40 * strength * _grain(episode, step))


def _shift(view: Pixels, strength: float, episode: int, step: int) -> Pixels:
    """A knocked camera: up to 8 rows and 5°, either way. Sideways would be a turned car, to any eye."""
    roll, pitch = (1 - 2 * bit for bit in divmod(episode % 4, 2))
    move = cv2.getRotationMatrix2D((VIEW_WIDTH / 2, VIEW_HEIGHT / 2), 5 * strength * roll, 1)
    move[1, 2] += 8 * strength * pitch
    return cv2.warpAffine(view, move, (VIEW_WIDTH, VIEW_HEIGHT), borderMode=cv2.BORDER_REPLICATE)


KINDS: dict[str, Callable[[Pixels, float, int, int], Floats | Pixels]] = {
    "darkness": _darkness,
    "fog": _fog,
    "glare": _glare,
    "blur": _blur,
    "noise": _noise,
    "shift": _shift,
}


class Degradation(msgspec.Struct, frozen=True):
    kind: str
    strength: float

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise no_such("degradation", self.kind, [*KINDS, "all"])
        if not 0 < self.strength <= 1:
            raise SettingError(
                f"A degradation's strength is above 0, up to 1, and not {self.strength}."
            )

    def apply(self, views: Pixels, episodes: Indices, step: int) -> Pixels:
        """An episode gets the same degradation whichever others drive beside it."""
        spoilt = np.empty((len(views), *VIEW_SHAPE), np.uint8)
        for index, episode in enumerate(episodes.tolist()):
            picture = KINDS[self.kind](views[index], self.strength, episode, step)
            spoilt[index] = cv2.convertScaleAbs(np.maximum(picture, 0))
        return spoilt
