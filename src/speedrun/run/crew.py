"""A3C's processes. Each runs the one loop, and all change the same weights without locks."""

import math
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from speedrun.algos.a3c import A3C
from speedrun.algos.learner import Learner
from speedrun.core.machine import keep_freed_memory
from speedrun.core.processes import Worker, shared_file
from speedrun.core.seeding import EpisodeSeeds
from speedrun.core.state import Stateful, as_array, capture, restore
from speedrun.core.types import Array, Record
from speedrun.envs.interface import Interface
from speedrun.envs.pool import Pool
from speedrun.envs.source import Source
from speedrun.run.config import Config
from speedrun.run.job import Job
from speedrun.run.loop import Collector, Loop
from speedrun.run.own import OwnCode
from speedrun.run.tables import Table

_SHIFT = 0.25  # seconds that the processes work for between two records
_SEEDS_EACH = 2**22
_COUNTS = ("learner.bonus.measure.counts", "learner.bonus.measure.frames")

State = tuple[dict[str, Array], dict[str, Any]]


class Crew(Collector):
    """Between records the processes rest, so weights can be scored and saved whole."""

    saved = ("states",)

    def __init__(self, learner: A3C, config: Config, job: Job, stack: ExitStack) -> None:
        self._learner, self._log_every = learner, config.run.log_every
        # A process times each step itself. This is for one that is stuck beyond a signal's reach.
        self._timeout = 30 + config.run.env.timeout * (1 + learner.settings.num_envs)
        count = int(learner.settings.processes)
        self._workers = [
            stack.enter_context(closing(Worker(f"A3C worker process {number}")))
            for number in range(count)
        ]
        with shared_file() as file:
            _share(learner, file, "w+")
            for number, worker in enumerate(self._workers):
                rows = range(number, learner.settings.num_envs, count)
                worker.open(
                    _Hand,
                    job.source,
                    job.interface.model_dump(),
                    config.table(),
                    job.own.for_workers(),
                    file,
                    rows,
                )
            for worker in self._workers:
                worker.wait()

    def advance(self, done: float, steps_left: float) -> Record:
        learner = self._learner
        learner.optimizer.master.copy_(learner.weights.vector)  # a recovery may have changed them
        steps = min(steps_left, self._log_every) / len(self._workers)
        records, updates = zip(*self._all("work", done, steps, learner.rate_share), strict=True)
        learner.optimizer.pull()
        learner.count_updates(sum(updates))
        record = _join(list(records))
        return record._replace(seconds={k: x / len(records) for k, x in record.seconds.items()})

    def pictures(self) -> dict[str, Array]:
        self._workers[0].ask("pictures")
        return dict(self._workers[0].wait())

    @property
    def states(self) -> list[State]:
        return self._all("state")

    @states.setter
    def states(self, states: list[State]) -> None:
        first = states[0][0]
        for worker, (arrays, values) in zip(self._workers, states, strict=True):
            if self._learner.settings.bonus.restore == "first":
                for name in first.keys() & _COUNTS:
                    arrays[name] = np.broadcast_to(first[name][:1], arrays[name].shape).copy()
            worker.ask("resume", arrays, values)
            self.lost += worker.wait()

    def _all(self, *command: Any) -> list[Any]:
        for worker in self._workers:
            worker.ask(*command)
        return [worker.wait(self._timeout) for worker in self._workers]


class _Hand(Stateful):
    """What one process holds."""

    saved = ("learner", "loop")

    def __init__(
        self,
        source: Source,
        described: dict[str, Any],
        table: Table,
        own: OwnCode,
        file: Path,
        rows: range,
    ) -> None:
        config, interface = Config.parse(table, own), Interface.model_validate(described)
        run, settings = config.run, config.learner
        keep_freed_memory()
        model: Any = settings.blueprint().build(interface, run.seed, own.get("network.encoder"))
        model.place("cpu", run.precision)
        torch.manual_seed(run.seed + rows.start)
        self.learner = config.kind(settings.but(average=0), model, interface, run.seed, rows)
        _share(self.learner, file, "r+")
        envs = Pool(source, interface, len(rows))
        seeds = EpisodeSeeds("train", run.seed, rows.start * _SEEDS_EACH)
        self.loop, self.close = Loop(self.learner, envs, interface, seeds, 1), envs.close
        self.pictures = self.loop.pictures

    def work(self, done: float, steps: float, rate_share: float) -> tuple[Record, int]:
        """Gives a record of about `steps` steps, and the number of updates in them."""
        learner, ends = self.learner, time.monotonic() + _SHIFT
        learner.optimizer.pull()
        learner.rate_share, before = rate_share, learner.updates
        records: list[Record] = []
        while steps > 0 and time.monotonic() < ends:
            records.append(self.loop.advance(done, math.inf))
            steps -= records[-1].steps
        return _join(records), learner.updates - before

    def state(self) -> State:
        tensors, values = capture(self)
        return {name: as_array(tensor) for name, tensor in tensors.items()}, values

    def resume(self, arrays: dict[str, Array], values: dict[str, Any]) -> int:
        restore(self, {name: torch.tensor(array) for name, array in arrays.items()}, values)
        return self.loop.lost


def _join(records: list[Record]) -> Record:
    figures: dict[str, float] = {}
    seconds: Counter[str] = Counter()
    for record in records:
        figures |= record.figures
        seconds.update(record.seconds)
    return Record(
        sum(record.steps for record in records),
        [score for record in records for score in record.scores],
        figures,
        dict(seconds),
        [event for record in records for event in record.events],
        [final for record in records for final in record.finals],
    )


def _share(learner: Learner, file: Path, mode: Literal["w+", "r+"]) -> None:
    """Move the weights that updates go to, the optimiser's state and the normaliser into a file."""
    optimizer = learner.optimizer
    optimizer.master = optimizer.master.clone()
    tensors = [optimizer.master, *capture(optimizer)[0].values(), *learner.model.buffers()]
    tensors = [tensor for tensor in tensors if tensor.dtype == torch.float32]
    sizes = [tensor.numel() for tensor in tensors]
    block = torch.from_numpy(np.memmap(file, np.float32, mode, shape=sum(sizes)))
    for tensor, piece in zip(tensors, block.split(sizes), strict=True):
        if mode == "w+":
            piece.copy_(tensor.flatten())
        tensor.data = piece.view(tensor.shape)
