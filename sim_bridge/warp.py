"""Warping a recorded picture to a nearby pose, over a flat road."""

from typing import Any

import cv2
import numpy as np

from ..runtime.arrays import Floats, Mask, Pixels
from ..runtime.camera import Camera
from ..runtime.lens import Lens
from ..runtime.poses import Pose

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
        margin: tuple[int, int] = (0, 0),
        planes: Floats | None = None,
        moves: Floats | None = None,
    ) -> None:
        """The recorded pictures have `margin` more pixels on the left and at the top.

        The last two are for imitating another simulator's geometry.

        `planes` holds the road's normal over its distance, and the sky's.
        `moves` holds the forward and left axes.
        """
        self._height, self._size = camera.mount_height, size
        self._planes = np.array([[0, 0, 1 / self._height], [0, 0, 0]]) if planes is None else planes
        self._moves = np.eye(3, 2) if moves is None else moves
        self._to_ray = camera.pixel_to_ray() @ to_frame
        to_margin = np.array([[1.0, 0, margin[0]], [0, 1, margin[1]], [0, 0, 1]])
        self._from_ray = to_margin @ np.linalg.inv(self._to_ray)
        self._lens = Lens(camera.distortion) if camera.distortion else None
        self._recorded_lens = (to_margin @ np.linalg.inv(to_frame) @ camera.intrinsics()).tolist()
        scale, corner = to_frame.diagonal()[:2], to_frame[:2, 2]
        own = np.stack(np.meshgrid(*map(np.arange, size)), axis=-1)
        # Each pixel's place through a pinhole, where a move is a homography.
        self.pixels: Floats = (camera.undistorted(own * scale + corner) - corner) / scale
        self._pixels32 = self.pixels.astype(np.float32)
        upward = self._planes[0] @ self._to_ray
        self.sky: Mask = self.pixels @ upward[:2] + upward[2] >= 0
        sky_rows = np.flatnonzero(self.sky.any(axis=1)).max(initial=-1) + 1
        self._sky = self.sky[:sky_rows].astype(np.uint8)

    def warps(self, offset: Pose, mirrored: Mask | None = None) -> Floats:
        """Homographies [N,2,3,3] from `pixels` at `offset` to the recorded picture: ground, then sky.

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

    def distorted(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Where a homography's results really lie in the recorded picture."""
        if self._lens is None:
            return x, y
        (fx, _, cx), (_, fy, cy), _ = self._recorded_lens
        x, y = self._lens.distort((x - cx) / fx, (y - cy) / fy)
        return cx + fx * x, cy + fy * y

    def apply(self, recorded: Pixels, warps: Floats, out: Pixels) -> None:
        self._sample(recorded, warps[0], out)
        if rows := len(self._sky):
            far = np.empty_like(out[:rows])
            self._sample(recorded, warps[1], far)
            cv2.copyTo(far, self._sky, out[:rows])

    def _sample(self, recorded: Pixels, warp: Floats, out: Pixels) -> None:
        if self._lens is None:
            cv2.warpPerspective(recorded, warp, (self._size[0], len(out)), out, _SAMPLING, BORDER)
        else:
            x, y = self.distorted(
                *cv2.split(cv2.perspectiveTransform(self._pixels32[: len(out)], warp))
            )
            cv2.remap(recorded, x, y, cv2.INTER_LINEAR, out, BORDER)
