"""Atari games, on the ALEInterface that the stock environment has set up."""

import itertools
import math
from typing import Any

import ale_py
import numpy as np

from speedrun.core.types import FACT_NAMES, Array, Step
from speedrun.envs.games import RAM
from speedrun.envs.images import Images
from speedrun.envs.interface import Interface
from speedrun.envs.simulator import Simulator
from speedrun.envs.source import Source

_UNKNOWN = [0] * (len(FACT_NAMES) - 1)


class AtariSimulator(Simulator):
    """Plays whole games with raw rewards, and reads only the screens that the agent sees.

    For a score, the emulator makes actions sticky. In training we do, by the same rule, because the
    emulator leaves the action that is held out of its snapshots.
    """

    def __init__(self, source: Source, interface: Interface) -> None:
        self._stickiness = 0.0 if interface.scoring else interface.stickiness
        plain = {"repeat_action_probability": 0.0} if self._stickiness else {}
        env = source.make(interface.make_kwargs | plain)
        assert isinstance(env.unwrapped, ale_py.AtariEnv) and env.spec is not None
        assert isinstance(interface.observations, Images)
        self._env, self._interface = env.unwrapped, interface
        self._ale = self._env.ale
        self._images = interface.observations
        self._actions = [getattr(ale_py.Action, name) for name in self._env.get_action_meanings()]
        own_skip = env.spec.kwargs["frameskip"]
        self._random_skip = own_skip if isinstance(own_skip, tuple) else None
        noop_max = interface.env.atari.noop_max
        self._noop_max = (0 if interface.stickiness else 30) if noop_max == "auto" else noop_max
        described = RAM.get(interface.game, {})
        self._bytes = np.array([described[name] for name in FACT_NAMES[1:] if described], np.intp)
        self._rng = np.random.default_rng(0)
        self._held = 0
        self._owed_reward = 0.0
        self._new = self.snapshot()

    def reset(self, seed: int, first: bool) -> Array:
        if first and self._interface.scoring and self._interface.stickiness:
            self._env.reset(seed=seed)  # reloads the ROM, which costs as much as 400 steps
        else:
            if first:  # so that nothing is left of earlier games
                self.restore(self._new)
            self._ale.reset_game()
        self._rng, self._held = np.random.default_rng(seed), 0
        noops = self._idle_frames(seed) if self._noop_max else 0
        self._owed_reward = sum(self._ale.act(ale_py.Action.NOOP) for _ in range(noops))
        return self._interface.atari_frame([self._screen()])

    def step(self, action: int) -> tuple[Array, float, bool, bool]:
        ale, rng, seen = self._ale, self._rng, self._interface.screens_seen
        reward, self._owed_reward = self._owed_reward, 0.0
        frames = (
            rng.integers(*self._random_skip) if self._random_skip else self._interface.hold(rng)
        )
        screens = []
        for left in range(frames, 0, -1):  # once the game is over, `act` does and pays nothing
            if self._held != action and not (self._stickiness and rng.random() < self._stickiness):
                self._held = action
            reward += ale.act(self._actions[self._held])
            if left <= seen:
                screens.append(self._screen())
        over = ale.game_over(with_truncation=False)
        return self._interface.atari_frame(screens), reward, over, ale.game_truncated()

    def annotate(self, out: Step, row: int) -> None:
        described = self.ram()[self._bytes].tolist() if len(self._bytes) else _UNKNOWN
        out.facts[row] = (self._ale.lives(), *described)

    def ram(self) -> Array:
        return np.asarray(self._ale.getRAM())

    def get_state(self) -> list[Any]:
        return [self.snapshot(), self._rng.bit_generator.state, self._owed_reward]

    def set_state(self, state: list[Any]) -> None:
        self.restore(state[0])
        self._rng.bit_generator.state, self._owed_reward = state[1:]

    def snapshot(self) -> bytes:
        """The game as it is now. It holds no picture: the screen is stale until the next step."""
        return bytes([self._held]) + bytes(self._ale.cloneState().serialize())

    def restore(self, snapshot: bytes) -> None:
        self._held, self._owed_reward = snapshot[0], 0.0
        self._ale.restoreState(ale_py.ALEState(snapshot[1:]))

    def close(self) -> None:
        self._env.close()

    def _idle_frames(self, seed: int) -> int:
        """Without sticky actions, the start may decide the game. So a score's games take the starts
        in turn, in strides that cover their range and every phase of the frame skip."""
        most = self._noop_max
        if not self._interface.scoring:
            return int(self._rng.integers(1, most + 1))
        stride = next(k for k in itertools.count(7) if math.gcd(k, most) == 1)
        return 1 + seed * stride % most

    def _screen(self) -> Array:
        if self._images.settings.shade == "grey" or self._images.settings.layout == "hw":
            return np.asarray(self._ale.getScreenGrayscale())[None]
        return self._images.shade(self._ale.getScreenRGB())
