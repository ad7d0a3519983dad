"""The batched environment protocol, and the part of it that steps simulators one by one."""

import traceback
from typing import NamedTuple, Protocol

import numpy as np

from speedrun.core.errors import RunError, SpeedrunError
from speedrun.core.seeding import EpisodeSeeds
from speedrun.core.types import Array, Step
from speedrun.envs.interface import Interface
from speedrun.envs.simulator import Simulator, make_simulator
from speedrun.envs.source import Source


class Schedule(NamedTuple):
    """Which episodes a batch plays. Of n rows, row i plays episodes i, i + n, i + 2n...

    So a limited number of episodes is a fixed quota for each row, which then idles; counting the
    first ones to finish would favour short episodes.
    """

    seeds: EpisodeSeeds
    episodes: float = np.inf
    max_steps: float = np.inf
    """Episodes are truncated at this length."""


class Batch(Protocol):
    """Environments that step together. A Step's arrays hold good until the next `send`."""

    size: int

    def start(self, schedule: Schedule) -> Step: ...

    def send(self, actions: Array) -> None:
        """Take the network's actions, [size, Actions.size]. Workers start on them at once."""

    def receive(self) -> Step: ...

    def close(self) -> None: ...


def table_type(interface: Interface, size: int) -> np.dtype[np.void]:
    """The layout of one block of memory that holds a Step and the decoded actions."""
    observations, space = interface.observations, interface.actions.space
    return np.dtype(
        [
            ("observation", observations.dtype, (size, *observations.shape)),
            ("reward", np.float64, (size,)),
            *((flag, np.bool_, (size,)) for flag in Step._fields[2:]),
            ("action", space.dtype, (size, *(space.shape or ()))),
        ],
        align=True,
    )


def step_in(table: Array) -> Step:
    return Step(*(np.asarray(table[name]) for name in Step._fields))


def check_finite(step: Step, env_id: str, tick: int) -> Step:
    for name, values in (("observation", step.observation), ("reward", step.reward)):
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            row = np.argwhere(~np.isfinite(values))[0, 0]
            raise RunError(f"{env_id} (copy {row}, step {tick}): the {name} holds NaN or infinity.")
    return step


class Shard:
    """Steps some rows of a table. Each row's simulator is made when it is first needed."""

    def __init__(self, source: Source, interface: Interface, table: Array, rows: range) -> None:
        self._source, self._interface, self._rows = source, interface, rows
        self._out, self._actions = step_in(table), np.asarray(table["action"])
        self._simulators: dict[int, Simulator] = {}

    def start(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._next_episode = {row: row for row in self._rows}
        self._length: dict[int, int] = {}  # of each episode under way
        self.step()

    def step(self) -> None:
        for row in list(self._next_episode):
            try:
                if row in self._length:
                    self._advance(row)
                else:
                    self._reset(row)
            except SpeedrunError:
                raise
            except Exception as error:
                when = (
                    f"step {self._length[row] + 1} of its episode"
                    if row in self._length
                    else "reset"
                )
                raise RunError(
                    f"{self._source.id} (copy {row}, {when}): {error}\n{traceback.format_exc()}"
                ) from None

    def close(self) -> None:
        for simulator in self._simulators.values():
            simulator.close()

    def _advance(self, row: int) -> None:
        out, length = self._out, self._length[row] + 1
        action = self._interface.actions.one(self._actions, row)
        out.observation[row], out.reward[row], terminated, truncated = self._simulators[row].step(
            action
        )
        if length == 1:
            out.first[row], out.acted[row] = False, True
        if terminated or truncated or length >= self._schedule.max_steps:
            out.terminated[row], out.truncated[row] = terminated, not terminated
            del self._length[row]
        else:
            self._length[row] = length

    def _reset(self, row: int) -> None:
        out, episode = self._out, self._next_episode[row]
        out.reward[row] = out.terminated[row] = out.truncated[row] = out.acted[row] = False
        out.first[row] = episode < self._schedule.episodes
        if not out.first[row]:
            del self._next_episode[row]
            return
        if row not in self._simulators:
            self._simulators[row] = make_simulator(self._source, self._interface)
        seed = self._schedule.seeds.of(episode)
        out.observation[row] = self._simulators[row].reset(seed, first=episode == row)
        self._next_episode[row] += len(out.first)
        self._length[row] = 0
