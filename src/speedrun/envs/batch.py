"""The batched environment protocol."""

from typing import NamedTuple, Protocol

import numpy as np

from speedrun.core.errors import RunError
from speedrun.core.seeding import EpisodeSeeds
from speedrun.core.types import FACTS, Array, Step
from speedrun.envs.interface import Interface


class Schedule(NamedTuple):
    """Which episodes a batch plays. Of n rows, row i plays episodes i, i + n, i + 2n...

    So a limited number of episodes is a fixed quota for each row, which then idles; counting the
    first ones to finish would favour short episodes.
    """

    seeds: EpisodeSeeds
    episodes: float = np.inf
    max_steps: float = np.inf
    """Episodes are truncated at this length."""
    patience: float = np.inf
    """And after this many steps in a row without a reward."""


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
    space = interface.actions.space
    return np.dtype(
        [
            ("observation", interface.observations.dtype, (size, *interface.frame_shape)),
            ("reward", np.float64, (size,)),
            ("bonus", np.float64, (size,)),
            *((flag, np.bool_, (size,)) for flag in ("terminated", "truncated", "first", "acted")),
            ("facts", FACTS, (size,)),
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
