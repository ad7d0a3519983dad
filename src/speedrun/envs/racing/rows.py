"""Many races in one compiled call, each drawn straight into the frame that the network takes."""

import numpy as np

from speedrun.core.types import Array, Step
from speedrun.envs.images import GREY_WEIGHTS
from speedrun.envs.interface import Interface
from speedrun.envs.racing.camera import Camera, photograph, photograph_row
from speedrun.envs.racing.coach import Rules, coach
from speedrun.envs.racing.race import TIME_LIMIT, play_frame, start_race
from speedrun.envs.racing.state import RACE, compiled


class RacingRows:
    def __init__(self, interface: Interface, out: Step, actions: Array) -> None:
        channels, height, width = interface.observations.shape
        shade = interface.env.image.shade
        mix = np.eye(3) if shade == "color" else np.array([GREY_WEIGHTS[shade]])
        self.races = np.zeros(len(actions), RACE)
        self._camera, self._rules = Camera.make(height, width, mix), Rules.of(interface.env.racing)
        self._out, self._actions, self._repeat = out, actions, interface.repeat
        self._frames = out.observation.reshape(
            len(actions), -1, channels, height, width, copy=False
        )

    def reset(self, row: int, seed: int, first: bool) -> None:
        start_race(self.races, row, np.random.default_rng(seed))
        photograph_row(self.races, row, *self._camera, self._frames[row, 0])
        self._frames[row, 1:] = self._frames[row, 0]

    def advance(self, rows: Array, lengths: Array) -> None:
        out = self._out
        results = (self._frames, out.reward, out.bonus, out.terminated, out.truncated)
        _advance(self.races, rows, self._actions, self._repeat, self._rules, self._camera, results)

    def final_numbers(self, row: int) -> dict[str, float]:
        return {}

    def get_state(self, row: int, playing: bool) -> bytes:
        return self.races[row : row + 1].tobytes()

    def set_state(self, row: int, state: bytes) -> bool:
        self.races[row] = np.frombuffer(state, RACE)[0]
        return True

    def close(self) -> None:
        pass


@compiled
def _advance(
    races: Array,
    rows: Array,
    actions: Array,
    repeat: int,
    rules: Rules,
    camera: Camera,
    results: tuple[Array, Array, Array, Array, Array],
) -> None:
    frames, rewards, bonuses, terminated, truncated = results
    burst = frames.shape[1]
    for row in rows:
        race = races[row]
        steer, gas, brake = (
            np.float64(actions[row, 0]),
            np.float64(actions[row, 1]),
            np.float64(actions[row, 2]),
        )
        rewards[row] = bonuses[row] = 0
        for slot in range(burst - repeat, burst):
            reward, over = play_frame(race, steer, gas, brake)
            bonus, terminated[row], stopped = coach(race, rules, reward, over)
            truncated[row] = stopped or race.frames >= TIME_LIMIT
            rewards[row] += reward
            bonuses[row] += bonus
            ended = terminated[row] or truncated[row]
            if slot >= 0 or ended:
                for filled in range(max(slot, 0), burst if ended else slot + 1):
                    photograph(race, camera, frames[row, filled])
            if ended:
                break
