"""The process in which one VISTA car drives. It answers its parent's calls until the pipe closes."""

from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from ...runtime.arrays import Pixels
from ...runtime.camera import Camera
from ...runtime.poses import Pose
from ...runtime.preprocess import preprocess
from ...traces.params import CAMERA_NAME
from .quirks import VistaWarper
from .workarounds import WHEEL_BASE, mend_vista

# The nearest frame's number; then forward, left and heading from that frame, and from the start's.
State = tuple[int, tuple[float, float, float], tuple[float, float, float]]


class VistaCar:
    def __init__(self, folders: list[str], camera: Camera) -> None:
        self._world = mend_vista().World(folders, {"road_width": 4})
        self._agent = self._world.spawn_agent({"wheel_base": WHEEL_BASE})
        self._sensor = self._agent.spawn_camera(
            {
                "name": CAMERA_NAME,
                "size": (camera.height, camera.width),
                "depth_mode": "FIXED_PLANE",
            }
        )
        self._camera, self._warper = camera, VistaWarper(camera)

    def reset(self, trace: int, frame: int, offset: tuple[float, float, float]) -> State:
        segments = self._world.traces[trace].good_frames[CAMERA_NAME]
        places = [(index, own.index(frame)) for index, own in enumerate(segments) if frame in own]
        if not places:
            raise ValueError(f"it does not count frame {frame} as good driving")
        forward, left, heading = offset
        self._agent.reset(
            trace, *places[0], lambda _x, _y, _yaw, *rest: (-left, forward, heading, *rest), False
        )
        return self._state()

    def step(self, curvature: float, speed: float, seconds: float) -> State:
        self._agent.step_dynamics(np.array([curvature, speed]), seconds)
        return self._state()

    def _state(self) -> State:
        near, whole = (
            (float(state.y), -float(state.x), float(state.yaw))
            for state in (self._agent.relative_state, self._agent.ego_dynamics)
        )
        return int(self._agent.frame_number), near, whole

    def frames(self) -> tuple[Pixels, Pixels]:
        """VISTA's own frame, and the recorded one that it was made from. Both are BGR."""
        self._agent.step_sensors()
        return self._agent.observations[CAMERA_NAME], self._sensor.streams[CAMERA_NAME].image

    def view(self, fill_border: bool) -> tuple[Pixels, float]:
        """The model's view, and the share of it that lay outside the recording."""
        (frame, recorded), roi = self.frames(), self._camera.region_of_interest
        filled, outside, drawn = self._warper.render(
            recorded, Pose(*np.array([self._state()[1]]).T)
        )
        if fill_border:
            frame = np.where(drawn[..., None], frame, filled)
        share = outside[roi.top : roi.bottom, roi.left : roi.right].mean()
        return preprocess(frame, self._camera, "bgr"), float(share)


def serve(descriptor: str) -> None:
    parent: Connection[Any, Any] = Connection(int(descriptor))
    try:
        car = VistaCar(*parent.recv())
        parent.send((None, ""))
        while True:
            name, arguments = parent.recv()
            parent.send((getattr(car, name)(*arguments), ""))
    except (EOFError, ConnectionError):
        pass
    except Exception as error:  # VISTA has no errors of its own kind
        parent.send((None, f"{type(error).__name__}: {error}"))
