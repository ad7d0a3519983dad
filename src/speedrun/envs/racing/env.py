"""Our simulator as a Gymnasium environment, for any library."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from speedrun.core.errors import UserError
from speedrun.core.types import Array
from speedrun.envs.racing.camera import Camera, photograph_row
from speedrun.envs.racing.race import OFF_THE_FIELD, TIME_LIMIT, play_frames, start_race
from speedrun.envs.racing.state import FRAME, RACE


class FastCarRacing(gymnasium.Env[Array, Array]):
    """CarRacing-v3 with default arguments. A step is `repeat` frames; only the last is drawn."""

    def __init__(self, render_mode: str | None = None, repeat: int = 1) -> None:
        if repeat < 1:
            raise UserError(f"repeat must be at least 1, not {repeat}.")
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 1 / (FRAME * repeat)}
        self.observation_space = spaces.Box(0, 255, (96, 96, 3), np.uint8)
        self.action_space = spaces.Box(np.array([-1, 0, 0], np.float32), 1.0)
        self.render_mode = render_mode
        self.races = np.zeros(1, RACE)
        self._repeat = repeat
        self._cameras: dict[tuple[int, int], Camera] = {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        start_race(self.races, 0, self.np_random)
        return self._picture(96, 96), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        steer, gas, brake = map(float, action)
        if not np.isfinite(steer + gas + brake):
            raise UserError(f"The action {action} is not finite.")
        reward, over, frames = play_frames(self.races, steer, gas, brake, self._repeat)
        info = {"lap_finished": reward > OFF_THE_FIELD / 2} if over else {}
        return self._picture(96, 96), reward, over, frames >= TIME_LIMIT, info

    def render(self) -> Any:
        return self._picture(400, 600) if self.render_mode == "rgb_array" else None

    def get_state(self) -> bytes:
        """A snapshot of the race under way."""
        return self.races.tobytes()

    def set_state(self, state: bytes) -> None:
        self.races[:] = np.frombuffer(state, RACE)

    def _picture(self, height: int, width: int) -> Array:
        if (height, width) not in self._cameras:
            self._cameras[height, width] = Camera.make(height, width, np.eye(3))
        planes = np.empty((3, height, width), np.uint8)
        photograph_row(self.races, 0, *self._cameras[height, width], planes)
        return np.stack(tuple(planes), -1)
