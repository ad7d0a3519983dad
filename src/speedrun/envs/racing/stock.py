"""Gymnasium's own CarRacing, which spends nearly all of its time on drawing."""

from typing import Any

import numpy as np

from speedrun.core.types import Array
from speedrun.envs.interface import Interface
from speedrun.envs.racing.coach import Rules, coach
from speedrun.envs.racing.race import lay_track
from speedrun.envs.racing.state import RACE, compiled
from speedrun.envs.settings import RacingSettings
from speedrun.envs.simulator import GymSimulator
from speedrun.envs.source import Env


class StockRacing(GymSimulator):
    """Leaves out the drawing of frames that the agent skips, which changes nothing in the game."""

    def __init__(self, env: Env, interface: Interface) -> None:
        super().__init__(env, interface)
        game: Any = env.unwrapped
        self._game, self._draw, self._seen = game, game._render, True
        game._render = lambda mode: self._draw(mode) if self._seen else game.state.copy()
        self._rules = Rules.of(interface.env.racing)
        self._coached = self._rules != Rules.of(RacingSettings())
        self._races = np.zeros(1, RACE)  # a mirror of the game, for the coach to read

    def reset(self, seed: int, first: bool) -> Array:
        self._seen = True
        observation = super().reset(seed, first)
        if self._coached:
            lay_track(self._races, 0, np.array(self._game.track)[:, 1:])
        return observation

    def _frame(self, action: Any, seen: bool) -> tuple[Any, float, bool, bool]:
        self._seen = seen
        observation, reward, terminated, truncated = super()._frame(action, seen)
        if self._coached:
            race, game = self._races[0], self._game
            race["x"], race["y"] = game.car.hull.worldCenter
            race["visited"][: len(game.road)] = [tile.road_visited for tile in game.road]
            race["reached"] = game.tile_visited_count
            bonus, terminated, stopped = _coach(self._races, self._rules, reward, terminated)
            self.bonus, truncated = self.bonus + bonus, truncated or stopped
        if (terminated or truncated) and not seen:
            observation = self._draw("state_pixels")
        return observation, reward, terminated, truncated


@compiled
def _coach(races: Array, rules: Rules, reward: float, over: bool) -> tuple[float, bool, bool]:
    return coach(races[0], rules, reward, over)
