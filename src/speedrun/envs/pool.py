"""A batch whose rows are shared out between this process and any number of workers."""

import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from speedrun.core.types import Array, Step
from speedrun.envs.batch import Schedule, check_finite, step_in, table_type
from speedrun.envs.interface import Interface
from speedrun.envs.shard import Shard
from speedrun.envs.source import Source
from speedrun.envs.worker import Worker


class Pool:
    """Gives the same steps however the rows are shared out.

    With `join_in`, this process steps a share too, inside `receive`. Without, it is free to learn
    between `send` and `receive`.
    """

    def __init__(
        self,
        source: Source,
        interface: Interface,
        size: int,
        workers: int = 0,
        join_in: bool = True,
    ) -> None:
        self.size = size
        self._interface = interface
        self._ticks = 0
        join_in = join_in or workers == 0
        shards = min(size, workers + join_in)
        shares = [range(first, size, shards) for first in range(shards)]
        local = shares.pop() if join_in else range(0)
        layout = table_type(interface, size)
        table: Array = np.zeros((), layout)
        self._workers: list[Worker] = []
        with ExitStack() as stack:
            if shares:
                # A mapped file is shared memory on every system, with no helper process.
                folder = tempfile.TemporaryDirectory(prefix="speedrun-", ignore_cleanup_errors=True)
                file = Path(stack.enter_context(folder), "table")
                table = np.memmap(file, layout, "w+", shape=())
                for rows in shares:
                    self._workers.append(stack.enter_context(closing(Worker(source.id))))
                    self._workers[-1].open(source, interface, file, size, rows)
                self._wait()
                folder.cleanup()  # the mapping outlives the name, so a kill leaves nothing behind
            self._local = stack.enter_context(closing(Shard(source, interface, table, local)))
            self.close = stack.pop_all().close
        self._step, self._actions = step_in(table), np.asarray(table["action"])

    def start(self, schedule: Schedule) -> Step:
        for worker in self._workers:
            worker.ask("start", schedule)
        self._local.start(schedule)
        return self._gather()

    def send(self, actions: Array) -> None:
        self._actions[:] = self._interface.actions.decode(actions)
        for worker in self._workers:
            worker.ask("step")

    def receive(self) -> Step:
        self._ticks += 1
        self._local.step()
        return self._gather()

    def _gather(self) -> Step:
        self._wait()
        return check_finite(self._step, self._interface.env.id, self._ticks)

    def _wait(self) -> None:
        for worker in self._workers:
            worker.wait()
