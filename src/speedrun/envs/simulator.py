"""One environment, seen through its interface."""

from typing import Any, Protocol

from speedrun.core.errors import UserError
from speedrun.core.types import Array
from speedrun.envs.interface import Interface
from speedrun.envs.source import Env, Source


class Simulator(Protocol):
    """Takes decoded actions, and gives preprocessed observations and raw rewards."""

    def reset(self, seed: int, first: bool) -> Array:
        """`first` marks the first of a series of episodes, where costly seeding is worth it."""

    def step(self, action: Any) -> tuple[Array, float, bool, bool]: ...

    def close(self) -> None: ...


class GymSimulator:
    def __init__(self, env: Env, interface: Interface) -> None:
        self._env = env
        self._id = interface.env.id
        self._encode = interface.observations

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
        return self._encode(result[0])

    def step(self, action: Any) -> tuple[Array, float, bool, bool]:
        result = self._env.step(action)
        if len(result) != 5:
            raise UserError(
                f"{self._id}'s step returns {len(result)} values, as in old gym: return"
                " `observation, reward, terminated, truncated, info`."
            )
        observation, reward, terminated, truncated, _ = result
        return self._encode(observation), float(reward), bool(terminated), bool(truncated)

    def close(self) -> None:
        self._env.close()


def make_simulator(source: Source, interface: Interface) -> Simulator:
    env = source.make(interface.make_kwargs)
    if interface.atari:
        from speedrun.envs.atari import AtariSimulator

        return AtariSimulator(env, interface)
    return GymSimulator(env, interface)
