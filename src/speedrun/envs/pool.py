"""A batch whose rows are shared out between this process and any number of workers."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from speedrun.core.processes import Worker, shared_file
from speedrun.core.seeding import EpisodeSeeds
from speedrun.core.types import Array, Step
from speedrun.envs.batch import Schedule, check_finite, step_in, table_type
from speedrun.envs.interface import Interface
from speedrun.envs.shard import Shard
from speedrun.envs.source import Source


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
        self._workers: list[tuple[Worker, range]] = []
        self._restores: Mapping[int, bytes] = {}
        with ExitStack() as stack:
            if shares:
                with shared_file() as file:
                    table = np.memmap(file, layout, "w+", shape=())
                    for rows in shares:
                        worker = Worker(f"The worker process of {source.id}")
                        self._workers.append((stack.enter_context(closing(worker)), rows))
                        worker.open(_open_shard, source, interface.model_dump(), file, size, rows)
                    for worker, _ in self._workers:
                        worker.wait()
            self._local = stack.enter_context(closing(Shard(source, interface, table, local)))
            self.close = stack.pop_all().close
        self._local_rows = local
        self._step, self._actions = step_in(table), np.asarray(table["action"])

    def start(self, schedule: Schedule) -> Step:
        for worker, _ in self._workers:
            worker.ask("start", schedule)
        self._schedule = schedule
        self._local.start(schedule)
        self._wait()
        return check_finite(self._step, self._interface, self._ticks)

    def send(self, actions: Array, restores: Mapping[int, bytes] | None = None) -> None:
        """Atari rows in `restores` go back to those snapshots, and take their actions there."""
        self._actions[:] = self._interface.actions.decode(actions)
        for worker, rows in self._workers:
            worker.ask("step", _among(restores or {}, rows))
        self._restores = _among(restores or {}, self._local_rows)

    def receive(self) -> Step:
        self._ticks += 1
        finals = self._local.step(self._restores)
        for more in self._wait():
            finals |= more
        step = check_finite(self._step, self._interface, self._ticks)
        return step._replace(finals=[finals[row] for row in sorted(finals)]) if finals else step

    def get_state(self) -> dict[str, Any]:
        for worker, _ in self._workers:
            worker.ask("get_states")
        rows = self._local.get_states()
        for more in self._wait():
            rows |= more
        states = [rows[row] for row in range(self.size)]
        return {"schedule": self._schedule, "ticks": self._ticks, "rows": states}

    def set_state(self, state: dict[str, Any]) -> int:
        seeds, *limits = state["schedule"]
        self._schedule, self._ticks = Schedule(EpisodeSeeds(*seeds), *limits), state["ticks"]
        for worker, _ in self._workers:
            worker.ask("set_states", self._schedule, state["rows"])
        lost = self._local.set_states(self._schedule, state["rows"])
        return lost + sum(worker.wait() for worker, _ in self._workers)

    def snapshots(self, rows: Sequence[int]) -> dict[int, bytes]:
        """Of Atari rows, between a `receive` and the next `send`."""
        asked = []
        for worker, share in self._workers:
            if wanted := [row for row in rows if row in share]:
                worker.ask("snapshots", wanted)
                asked.append(worker)
        found = self._local.snapshots([row for row in rows if row in self._local_rows])
        for worker in asked:
            found |= worker.wait()
        return found

    def _wait(self) -> list[Any]:
        # A worker times each step itself. This is for one that is stuck beyond a signal's reach.
        timeout = self._interface.env.timeout
        return [worker.wait(timeout * (len(rows) + 1) + 2) for worker, rows in self._workers]


def _among(restores: Mapping[int, bytes], rows: range) -> dict[int, bytes]:
    return {row: snapshot for row, snapshot in restores.items() if row in rows}


def _open_shard(
    source: Source, described: dict[str, Any], file: Path, size: int, rows: range
) -> Shard:
    interface = Interface.model_validate(described)
    table = np.memmap(file, table_type(interface, size), "r+", shape=())
    return Shard(source, interface, table, rows)
