"""A batch on an environment's own vector entry point."""

import traceback
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from speedrun.core.errors import RunError
from speedrun.core.types import FACTS, Array, Step
from speedrun.envs.batch import Schedule, check_finite
from speedrun.envs.interface import Interface
from speedrun.envs.source import Source
from speedrun.envs.spaces import dump_space


class VectorBatch:
    """Gymnasium's next-step autoreset is our protocol already. It plays only endless schedules."""

    def __init__(self, envs: VectorEnv[Any, Any, Any], interface: Interface) -> None:
        self.size = envs.num_envs
        self._envs, self._interface = envs, interface
        self._ticks, self._no_bonus = 0, np.zeros(self.size)
        self._no_facts = np.zeros(self.size, FACTS)

    @classmethod
    def open(cls, source: Source, interface: Interface, size: int) -> Self | None:
        """None unless there is an entry point, and it is the same task under our protocol."""
        spec = source.spec
        if spec is None or spec.vector_entry_point is None or spec.additional_wrappers:
            return None
        if source.is_atari or interface.has_images or interface.observation_space["type"] != "Box":
            return None
        if interface.repeat > 1:
            return None
        try:
            envs = gymnasium.make_vec(spec, size, "vector_entry_point", **interface.make_kwargs)
        except TypeError:  # it lacks an option that the single environment has
            return None
        if (
            envs.metadata.get("autoreset_mode") == AutoresetMode.NEXT_STEP
            and envs.single_observation_space.shape == tuple(interface.observation_space["shape"])
            and dump_space(envs.single_action_space) == interface.action_space
        ):
            return cls(envs, interface)
        envs.close()
        return None

    def start(self, schedule: Schedule) -> Step:
        assert schedule == Schedule(schedule.seeds)
        observation, _ = self._envs.reset(seed=schedule.seeds.of(0))
        no = np.zeros(self.size, bool)
        return self._step(observation, np.zeros(self.size), no, no, ~no)

    def send(self, actions: Array) -> None:
        self._actions = self._interface.actions.decode(actions)

    def receive(self) -> Step:
        self._ticks += 1
        try:
            observation, reward, terminated, truncated, _ = self._envs.step(self._actions)
        except Exception as error:
            raise RunError(
                f"{self._interface.env.id} (step {self._ticks}): {error}\n{traceback.format_exc()}"
            ) from None
        return self._step(observation, reward, terminated, truncated, self._ended)

    def close(self) -> None:
        self._envs.close()

    def _step(
        self, observation: Array, reward: Array, terminated: Array, truncated: Array, first: Array
    ) -> Step:
        acted = ~first
        terminated, truncated = acted & terminated, acted & truncated & ~terminated
        self._ended = terminated | truncated
        observation = np.asarray(observation, np.float32).reshape(self.size, -1)
        flags = terminated, truncated, first, acted
        step = Step(observation, reward * acted, *flags, self._no_bonus, self._no_facts)
        return check_finite(step, self._interface.env.id, self._ticks)
