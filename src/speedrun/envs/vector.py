"""A batch on an environment's own vector entry point."""

import copy
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from speedrun.core.seeding import EpisodeSeeds
from speedrun.core.types import FACTS, Array, Step
from speedrun.core.watchdog import Hung, watchdog
from speedrun.envs.batch import Schedule, check_finite
from speedrun.envs.interface import Interface
from speedrun.envs.source import Source
from speedrun.envs.spaces import dump_space
from speedrun.envs.stock import explain, numbers_in


class VectorBatch:
    """Gymnasium's next-step autoreset is our protocol already. It plays only endless schedules."""

    def __init__(self, envs: VectorEnv[Any, Any, Any], interface: Interface) -> None:
        self.size = envs.num_envs
        self._envs, self._interface = envs, interface
        self._ticks, self._no_bonus = 0, np.zeros(self.size)
        self._no_facts = np.zeros(self.size, FACTS)

    @classmethod
    def open(cls, source: Source, interface: Interface, size: int) -> VectorBatch | None:
        """None unless there is an entry point, and it is the same task under our protocol."""
        spec = source.spec
        if spec is None or spec.vector_entry_point is None or spec.additional_wrappers:
            return None
        if source.is_atari or interface.has_images or interface.observation_space["type"] != "Box":
            return None
        if interface.repeat > 1 or interface.masked or interface.actions.nested:
            return None

        def make() -> VectorBatch:
            envs = gymnasium.make_vec(spec, size, "vector_entry_point", **interface.make_kwargs)
            return cls(envs, interface)

        try:
            batch = make()
        except TypeError:  # it lacks an option that the single environment has
            return None
        envs = batch._envs
        if (
            envs.metadata.get("autoreset_mode") == AutoresetMode.NEXT_STEP
            and envs.single_observation_space.shape == tuple(interface.observation_space["shape"])
            and dump_space(envs.single_action_space) == interface.action_space
        ):
            with closing(make()) as twin:
                if twin._passes_state_to(batch):
                    return batch
        batch.close()
        return None

    def start(self, schedule: Schedule) -> Step:
        assert schedule == Schedule(schedule.seeds)
        self._ticks = 0
        observation, _ = self._envs.reset(seed=schedule.seeds.of(0))
        no = np.zeros(self.size, bool)
        return self._step(observation, np.zeros(self.size), no, no, ~no)

    def send(self, actions: Array) -> None:
        self._actions = self._interface.actions.decode(actions)

    def receive(self) -> Step:
        self._ticks += 1
        env = self._interface.env
        try:
            watchdog.begin(env.timeout)
            observation, reward, terminated, truncated, info = self._envs.step(self._actions)
        except (Exception, Hung) as error:
            raise explain(error, f"{env.id} (step {self._ticks})", env.timeout) from None
        finally:
            watchdog.end()
        step = self._step(observation, reward, terminated, truncated, self._ended)
        if not info:
            return step
        return step._replace(
            finals=[numbers_in(_row_of(info, row)) for row in self._ended.nonzero()[0]]
        )

    def get_state(self) -> dict[str, Any]:
        """The entry point's arrays and numbers. `open` has made sure that they are enough."""
        game = self._envs.unwrapped
        plain = {
            name: copy.copy(x)
            for name, x in vars(game).items()
            if isinstance(x, np.ndarray | int | float)
        }
        random = game.np_random.bit_generator.state
        return {"plain": plain, "random": random, "ended": self._ended, "ticks": self._ticks}

    def set_state(self, state: dict[str, Any]) -> int:
        self._envs.reset(seed=0)
        vars(self._envs.unwrapped).update(state["plain"])
        self._envs.unwrapped.np_random.bit_generator.state = state["random"]
        self._ended, self._ticks = state["ended"], state["ticks"]
        return 0

    def close(self) -> None:
        self._envs.close()

    def _passes_state_to(self, other: VectorBatch) -> bool:
        """Whether the other, given this one's state, then does the same: resuming needs that."""

        def play(batch: VectorBatch) -> list[bytes]:
            batch.send(self._interface.actions.zeros(self.size))
            return [batch.receive().observation.tobytes() for _ in range(30)]

        self.start(Schedule(EpisodeSeeds("train", 0)))
        play(self)
        other.set_state(self.get_state())
        return play(self) == play(other)

    def _step(
        self, observation: Array, reward: Array, terminated: Array, truncated: Array, first: Array
    ) -> Step:
        acted = ~first
        terminated, truncated = acted & terminated, acted & truncated & ~terminated
        self._ended = terminated | truncated
        observation = np.asarray(observation, np.float32).reshape(self.size, -1)
        flags = terminated, truncated, first, acted
        step = Step(observation, reward * acted, *flags, self._no_bonus, self._no_facts)
        return check_finite(step, self._interface, self._ticks)


def _row_of(info: dict[str, Any], row: int) -> dict[str, Any]:
    """Gymnasium marks the rows that have a key under that key with an underscore before it."""
    return {
        key: _row_of(value, row) if isinstance(value, dict) else value[row]
        for key, value in info.items()
        if f"_{key}" in info and info[f"_{key}"][row]
    }
