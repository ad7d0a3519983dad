"""The batched environment protocol."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from speedrun.core.errors import RunError
from speedrun.core.seeding import EpisodeSeeds
from speedrun.core.types import FACTS, Array, Step
from speedrun.envs.interface import Interface
from speedrun.envs.observations import Vectors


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

    def get_state(self) -> Any:
        """Plain data, with which `set_state` takes the place of `start`."""

    def set_state(self, state: Any) -> int:
        """Gives the number of episodes that could not be brought back. They reset next."""

    def close(self) -> None: ...


def table_type(interface: Interface, size: int) -> np.dtype[np.void]:
    """The layout of one block of memory that holds a Step and the decoded actions."""
    decoded = interface.actions.decoded
    columns: list[tuple[Any, ...]] = [
        ("observation", interface.observations.dtype, (size, *interface.frame_shape)),
        ("reward", np.float64, (size,)),
        ("bonus", np.float64, (size,)),
        *((flag, np.bool_, (size,)) for flag in ("terminated", "truncated", "first", "acted")),
        ("facts", FACTS, (size,)),
        ("action", decoded.base, (size, *decoded.shape)),
    ]
    if interface.extra:
        columns.append(("extra", np.float32, (size, *interface.extra.shape)))
    if interface.masked:
        columns.append(("allowed", np.bool_, (size, interface.actions.possible.size)))
    return np.dtype(columns, align=True)


def step_in(table: Array, rows: slice = slice(None)) -> Step:
    names = {*Step._fields} & {*(table.dtype.names or ())}
    return Step(**{name: np.asarray(table[name])[rows] for name in names})  # type: ignore[arg-type]


def check_finite(step: Step, interface: Interface, tick: int) -> Step:
    for reader, values in (
        (interface.observations, step.observation),
        (None, step.reward),
        (interface.extra, step.extra),
    ):
        if values is not None and values.dtype.kind == "f" and not np.isfinite(values).all():
            row, *column = np.argwhere(~np.isfinite(values))[0]
            name = reader.name(column[0]) if isinstance(reader, Vectors) else "reward"
            raise RunError(
                f"{interface.env.id} (copy {row}, step {tick}): the {name} holds NaN or infinity."
            )
    return step
