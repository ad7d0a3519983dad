"""Atari games, on the ALEInterface that the stock environment has set up."""

from typing import NamedTuple

import ale_py
import numpy as np

from speedrun.core.types import Array
from speedrun.envs.images import Images
from speedrun.envs.interface import Interface
from speedrun.envs.source import Env


class Snapshot(NamedTuple):
    emulator: bytes
    frame: Array
    """Kept beside the emulator's state, because its screen is stale after a restore."""


class AtariSimulator:
    """Plays whole games with raw rewards, and reads only the screens that the agent sees."""

    def __init__(self, env: Env, interface: Interface) -> None:
        assert isinstance(env.unwrapped, ale_py.AtariEnv) and env.spec is not None
        assert isinstance(interface.observations, Images)
        self._env = env.unwrapped
        self._ale = self._env.ale
        self._images = interface.observations
        self._actions = [getattr(ale_py.Action, name) for name in self._env.get_action_meanings()]
        self._repeat = interface.repeat
        own_skip = env.spec.kwargs["frameskip"]
        self._random_skip = own_skip if isinstance(own_skip, tuple) else None
        self._sticky = self._ale.getFloat("repeat_action_probability") > 0
        noop_max = interface.env.atari.noop_max
        self._noop_max = (0 if self._sticky else 30) if noop_max == "auto" else noop_max
        self._rng = np.random.default_rng(0)
        self._frame = np.zeros(self._images.shape, np.uint8)
        self._owed_reward = self.bonus = 0.0

    def reset(self, seed: int, first: bool) -> Array:
        if first and self._sticky:
            self._env.reset(seed=seed)  # reloads the ROM, which costs as much as 400 steps
        else:
            self._ale.reset_game()
        self._rng = np.random.default_rng(seed)
        noops = self._rng.integers(1, self._noop_max + 1) if self._noop_max else 0
        self._owed_reward = sum(self._ale.act(ale_py.Action.NOOP) for _ in range(noops))
        self._frame = self._images.shrink(self._screen())
        return self._frame

    def step(self, action: int) -> tuple[Array, float, bool, bool]:
        ale, joystick = self._ale, self._actions[action]
        reward, self._owed_reward = self._owed_reward, 0.0
        frames = self._rng.integers(*self._random_skip) if self._random_skip else self._repeat
        for _ in range(frames - 1):  # once the game is over, `act` does nothing and pays nothing
            reward += ale.act(joystick)
        # Many games draw a sprite only on every other frame.
        before = self._screen() if self._repeat > 1 else None
        reward += ale.act(joystick)
        screen = self._screen()
        if before is not None:
            np.maximum(screen, before, out=screen)
        self._frame = self._images.shrink(screen)
        return self._frame, reward, ale.game_over(with_truncation=False), ale.game_truncated()

    def ram(self) -> Array:
        """The console's 128 bytes."""
        return np.asarray(self._ale.getRAM())

    def snapshot(self) -> Snapshot:
        """The game as it is now, with the random state behind sticky actions."""
        return Snapshot(self._ale.cloneState(include_rng=True).serialize(), self._frame)

    def restore(self, snapshot: Snapshot) -> Array:
        self._ale.restoreState(ale_py.ALEState(snapshot.emulator))
        self._frame = snapshot.frame
        return self._frame

    def close(self) -> None:
        self._env.close()

    def _screen(self) -> Array:
        if self._images.settings.shade == "grey" or self._images.settings.layout == "hw":
            return np.asarray(self._ale.getScreenGrayscale())[None]
        return self._images.shade(self._ale.getScreenRGB())
