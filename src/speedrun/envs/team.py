"""Shards that work as one: in this process, and in any number of workers on this computer."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from speedrun.core.processes import Worker, shared_file
from speedrun.core.types import Array
from speedrun.envs.batch import table_type
from speedrun.envs.interface import Interface
from speedrun.envs.shard import Shard
from speedrun.envs.source import Source


class Team(Protocol):
    table: Array
    """Of `table_type`. The shards read their actions from it, and write their steps into it."""

    def ask(self, method: str, *arguments: Any) -> None:
        """Start a method of Shard on all of them."""

    def wait(self) -> dict[int, Any]:
        """Their results together, by row."""

    def close(self) -> None: ...


Hire = Callable[[Source, Interface, int], Team]
"""Makes a team for a batch of that size, somewhere else."""


class LocalTeam:
    """With `join_in`, this process has a shard too, which works inside `wait`."""

    def __init__(
        self,
        source: Source,
        interface: Interface,
        size: int,
        rows: range,
        workers: int,
        join_in: bool,
    ) -> None:
        """`rows` are those that it plays, of the batch's `size`."""
        join_in = join_in or workers == 0
        shards = min(len(rows), workers + join_in)
        shares = [rows[first::shards] for first in range(shards)]
        local = shares.pop() if join_in else range(0)
        layout = table_type(interface, size)
        self.table: Array = np.zeros((), layout)
        self._workers: list[Worker] = []
        # A worker times each step itself. This is for one that is stuck beyond a signal's reach.
        self._timeout = interface.env.timeout * (len(rows) // shards + 2) + 2
        with ExitStack() as stack:
            if shares:
                with shared_file() as file:
                    self.table = np.memmap(file, layout, "w+", shape=())
                    for share in shares:
                        worker = Worker(f"The worker process of {source.id}")
                        self._workers.append(stack.enter_context(closing(worker)))
                        worker.open(_open_shard, source, interface.model_dump(), file, size, share)
                    for worker in self._workers:
                        worker.wait()
            self._local = stack.enter_context(closing(Shard(source, interface, self.table, local)))
            self.close = stack.pop_all().close

    def ask(self, method: str, *arguments: Any) -> None:
        self._method, self._arguments = method, arguments
        for worker in self._workers:
            worker.ask(method, *arguments)

    def wait(self) -> dict[int, Any]:
        results: dict[int, Any] = getattr(self._local, self._method)(*self._arguments)
        for worker in self._workers:
            results |= worker.wait(self._timeout)
        return results


def _open_shard(
    source: Source, described: dict[str, Any], file: Path, size: int, rows: range
) -> Shard:
    interface = Interface.model_validate(described)
    table = np.memmap(file, table_type(interface, size), "r+", shape=())
    return Shard(source, interface, table, rows)
