"""Warping a recorded picture to a nearby pose, over a flat road."""

import cv2
import numpy as np

from ..runtime.arrays import Floats, Mask, Pixels
from ..runtime.camera import Camera
from .poses import Pose

_SAMPLING = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
# Never black: a network can read its pose from the shape of an empty border, and ignore the road.
BORDER = cv2.BORDER_REPLICATE


class Warper:
    """For pictures of `size` (width, height), whose pixels `to_frame` maps to the camera's."""

    def __init__(
        self,
        camera: Camera,
        to_frame: Floats,
        size: tuple[int, int],
        *,
        planes: Floats | None = None,
        moves: Floats | None = None,
    ) -> None:
        """The last two are for imitating another simulator's geometry.

        `planes` holds the road's normal over its distance, and the sky's.
        `moves` holds the forward and left axes.
        """
        self._height, self._size = camera.mount_height, size
        self._planes = np.array([[0, 0, 1 / self._height], [0, 0, 0]]) if planes is None else planes
        self._moves = np.eye(3, 2) if moves is None else moves
        self._to_ray = camera.pixel_to_ray() @ to_frame
        self._from_ray = np.linalg.inv(self._to_ray)
        rows, columns = np.mgrid[: size[1], : size[0]]
        upward = self._planes[0] @ self._to_ray
        self.sky: Mask = upward[0] * columns + upward[1] * rows + upward[2] >= 0
        sky_rows = np.flatnonzero(self.sky.any(axis=1)).max(initial=-1) + 1
        self._sky = self.sky[:sky_rows].astype(np.uint8)

    def warps(self, offset: Pose, mirrored: Mask | None = None) -> Floats:
        """Homographies [N,2,3,3] from the picture at `offset` to the recorded one: ground, then sky.

        A mirrored picture shows the world reflected in the car's centre line, through the same camera.
        """
        cos, sin = np.cos(offset.heading), np.sin(offset.heading)
        side = 1.0 if mirrored is None else np.where(mirrored, -1.0, 1.0)
        moves = np.zeros((2, len(cos), 3, 3))
        moves[..., 0, 0], moves[..., 0, 1] = cos, -sin * side
        moves[..., 1, 0], moves[..., 1, 1] = sin, cos * side
        moves[..., 2, 2] = 1
        # A ray d meets the ground at d·h/−d_z, so a shift moves it in proportion to d_z.
        shifts = np.stack([offset.x, offset.y], axis=1) @ self._moves.T
        distances = 1 + (self._planes @ shifts.T)[..., None, None]  # to each plane, as a share
        moves = distances * moves - shifts[:, :, None] * (self._planes[:, None, None] @ moves)
        return np.asarray((self._from_ray @ moves @ self._to_ray).swapaxes(0, 1))

    def apply(self, recorded: Pixels, warps: Floats, out: Pixels) -> None:
        cv2.warpPerspective(recorded, warps[0], self._size, out, _SAMPLING, BORDER)
        if rows := len(self._sky):
            far = cv2.warpPerspective(
                recorded, warps[1], (self._size[0], rows), None, _SAMPLING, BORDER
            )
            cv2.copyTo(far, self._sky, out[:rows])

    def project(self, ahead: Floats, left: Floats) -> Floats:
        """The pixels [N,2] of points on the road."""
        pixels = self._from_ray @ np.stack([ahead, left, np.full(len(ahead), -self._height)])
        return np.asarray((pixels[:2] / pixels[2]).T)
