"""One environment, seen through its interface."""

from typing import Any, Protocol

import numpy as np

from speedrun.core.errors import UserError
from speedrun.core.types import Array
from speedrun.envs.interface import Interface
from speedrun.envs.source import Env


class Simulator(Protocol):
    """Takes decoded actions, and gives preprocessed observations and raw rewards."""

    bonus: float
    """The last step's reward for training only."""

    def reset(self, seed: int, first: bool) -> Array:
        """`first` marks the first of a series of episodes, where costly seeding is worth it."""

    def step(self, action: Any) -> tuple[Array, float, bool, bool]: ...

    def close(self) -> None: ...


class GymSimulator:
    def __init__(self, env: Env, interface: Interface) -> None:
        self._env = env
        self._id = interface.env.id
        self._encode = interface.observations
        self._repeat, self._burst = interface.repeat, interface.env.burst
        self.bonus = 0.0

    def reset(self, seed: int, first: bool) -> Array:
        try:
            result = self._env.reset(seed=seed)
        except TypeError as error:
            if "seed" not in str(error):
                raise
            result = None
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise UserError(
                f"{self._id} has the old gym API: write `reset(self, *, seed=None, options=None)`"
                " and return `observation, info`."
            )
        return np.concatenate([self._encode(result[0])] * self._burst)

    def step(self, action: Any) -> tuple[Array, float, bool, bool]:
        frames: list[Array] = []
        total = self.bonus = 0.0
        for left in range(self._repeat, 0, -1):
            observation, reward, terminated, truncated = self._frame(action, left <= self._burst)
            total += reward
            if terminated or truncated:
                frames += [self._encode(observation)] * (self._burst - len(frames))
                break
            if left <= self._burst:  # copied if need be, since the env may reuse its array
                frames.append(
                    self._encode(observation).copy() if left > 1 else self._encode(observation)
                )
        return (
            frames[0] if self._burst == 1 else np.concatenate(frames),
            total,
            terminated,
            truncated,
        )

    def _frame(self, action: Any, seen: bool) -> tuple[Any, float, bool, bool]:
        """One step of the environment. Unless `seen` or final, its observation goes unused."""
        result = self._env.step(action)
        if len(result) != 5:
            raise UserError(
                f"{self._id}'s step returns {len(result)} values, as in old gym: return"
                " `observation, reward, terminated, truncated, info`."
            )
        observation, reward, terminated, truncated, _ = result
        return observation, float(reward), bool(terminated), bool(truncated)

    def close(self) -> None:
        self._env.close()
