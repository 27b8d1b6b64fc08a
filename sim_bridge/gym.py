"""The fast simulator as a gymnasium environment, registered as Steerline-v0."""

from typing import Any

import gymnasium
import numpy as np

from ..runtime.arrays import Floats, Pixels
from ..runtime.camera import VIEW_SHAPE
from ..runtime.limits import Limits
from ..runtime.pacing import FRAME_RATE
from ..traces import Places, find_traces
from ..traces.rigs import on_one_rig
from .episodes import EpisodeRules, seeded_starts
from .policies import LOOK_AHEAD
from .road import Road
from .simulators.fast import FastSimulator
from .views import ViewSynthesis

_CAR = np.arange(1)


class SteeringEnv(gymnasium.Env[Pixels, Floats]):
    """Sees the model's view, and acts by a curvature in 1/m. No safety rules stand between."""

    def __init__(
        self,
        traces: Places,
        rules: EpisodeRules | None = None,
        render_mode: str | None = None,
    ) -> None:
        self._road = Road(on_one_rig(find_traces(traces)))
        self._rules, self.render_mode = rules or EpisodeRules.of(self._road.vehicle), render_mode
        self._simulator = FastSimulator(self._road, ViewSynthesis(self._road))
        self._bound = Limits.of(self._road.vehicle).max_curvature
        self.observation_space = gymnasium.spaces.Box(0, 255, VIEW_SHAPE, np.uint8)
        self.action_space = gymnasium.spaces.Box(-self._bound, self._bound, (1,), np.float32)

    metadata = {"render_modes": ["rgb_array"], "render_fps": FRAME_RATE}  # noqa: RUF012  (gymnasium's)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Pixels, dict[str, Any]]:
        super().reset(seed=seed)
        start = seeded_starts(self._road, 1, self._rules, int(self.np_random.integers(2**32)))
        self._simulator.reset(start)
        self._steps = 0
        return self._view(), self._info()

    def step(self, action: Floats) -> tuple[Pixels, float, bool, bool, dict[str, Any]]:
        rules, curvature = self._rules, np.asarray(action, np.float64).reshape(1)
        if not np.isfinite(curvature).all():
            raise ValueError("The action must be a finite curvature.")
        self._simulator.step(
            _CAR,
            curvature.clip(-self._bound, self._bound),
            np.full(1, rules.speed),
            1 / rules.frame_rate,
        )
        self._steps += 1
        info, crashed = self._info(), bool(rules.crashed(self._simulator.placement)[0])
        reward = 0.0 if crashed else 1 - abs(info["lateral_offset"]) / rules.crash_offset
        return self._view(), reward, crashed, self._steps >= rules.steps, info

    def render(self) -> Any:
        return self._view() if self.render_mode else None

    def _view(self) -> Pixels:
        return np.asarray(self._simulator.views(_CAR)[0])

    def _info(self) -> dict[str, Any]:
        placement, look_ahead = self._simulator.placement, LOOK_AHEAD * self._road.vehicle.scale
        return {
            "lateral_offset": float(placement.lateral_offset[0]),
            "heading_error": float(placement.heading_error[0]),
            "expert_curvature": float(self._road.pursuit_curvature(placement, look_ahead)[0]),
        }


gymnasium.register("Steerline-v0", f"{__name__}:SteeringEnv")
