"""Our view synthesis with VISTA's geometry in place of the true one, and so where its border lies."""

import msgspec
import numpy as np

from ...runtime.arrays import Floats, Mask, Pixels
from ...runtime.camera import Camera
from ...runtime.poses import Pose
from ..warp import Warper

_DEPTH_DIVISOR = 1.1
_SKY_DISTANCE = 1000.0  # m
_EDGE = 1.0  # pixels beside the recording's edge and the horizon, which VISTA blends with black


def _shift(across: float, down: float) -> Floats:
    return np.array([[1, 0, across], [0, 1, down], [0, 0, 1]])


class VistaWarper(Warper):
    """For whole frames, from a rig that is level or pitched."""

    def __init__(self, camera: Camera) -> None:
        # It takes the principal point for the centre, and moves the car as if the camera were level.
        centred = msgspec.structs.replace(
            camera,
            cx=camera.width / 2 - 0.5,
            cy=camera.height / 2 - 0.5,
            distortion=(),
            pitch=0.0,
            roll=0.0,
            yaw=0.0,
        )
        cos, sin = np.cos(camera.pitch), np.sin(camera.pitch)
        ground = np.array([-sin, 0, cos]) / (camera.mount_height * cos)
        super().__init__(
            centred,
            np.eye(3),
            (camera.width, camera.height),
            planes=_DEPTH_DIVISOR * np.array([ground, [-1 / _SKY_DISTANCE, 0, 0]]),
            # Its renderer reads the rig's pitch as a roll, so a sideways move also rises or sinks.
            moves=np.array([[1, 0], [0, cos], [0, -sin]]),
        )
        self._horizon = camera.height / 2 - camera.fy * sin / cos
        self._rows, self._columns = np.mgrid[: camera.height, : camera.width]

    def warps(self, offset: Pose, mirrored: Mask | None = None) -> Floats:
        # Its mesh has a vertex on each pixel's corner, and is mirrored.
        return np.asarray(_shift(-0.5, 0.5) @ super().warps(offset, mirrored))

    def render(self, recorded: Pixels, offset: Pose) -> tuple[Pixels, Mask, Mask]:
        """One picture with the border filled; where that lay outside `recorded`; where VISTA draws it all."""
        (warps,), picture = self.warps(offset), np.empty_like(recorded)
        self.apply(recorded, warps, picture)
        grid = np.stack([self._columns, self._rows, np.ones_like(self._rows)])
        x, y, depth = np.where(self.sky, *np.tensordot(warps[::-1], grid, 1))
        height, width = self.sky.shape
        within = np.minimum.reduce([x, y, (width - 1) * depth - x, (height - 1) * depth - y])
        clear = np.minimum(within, np.abs(y - self._horizon * depth) - depth)
        return picture, within < 0, clear > _EDGE * depth
