"""Some rows of a batch: which episode each is playing, and when it resets or idles."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from speedrun.core.types import Array, Step
from speedrun.envs.batch import Schedule, step_in
from speedrun.envs.interface import Interface
from speedrun.envs.rows import SimulatorRows, make_rows
from speedrun.envs.source import Source


class Shard:
    def __init__(self, source: Source, interface: Interface, table: Array, rows: range) -> None:
        share = slice(rows.start, rows.stop, rows.step)
        self._out = Step(*(column[share] for column in step_in(table)))
        self._rows = make_rows(
            source, interface, self._out, np.asarray(table["action"])[share], rows
        )
        self._names, self._batch_size = rows, len(table["reward"])

    def start(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._next_episode = np.array(self._names)
        self._length = np.zeros(len(self._names), np.int64)
        self._rewarded_at = self._length.copy()
        self._playing = np.zeros(len(self._names), bool)
        self._ended = np.arange(len(self._names))
        self.step()

    def step(self, restores: Mapping[int, bytes] | None = None) -> None:
        """Rows in `restores` first go back to those snapshots. Both number rows as the batch does."""
        out = self._out
        for number, snapshot in (restores or {}).items():
            row = self._names.index(number)
            cast(SimulatorRows, self._rows).restore(row, snapshot)
            self._playing[row], self._ended = True, self._ended[self._ended != row]
        out.first[:], out.acted[:] = False, self._playing
        self._length += self._playing
        self._rows.advance(self._playing.nonzero()[0], self._length)
        for row in self._ended.tolist():
            self._reset(row)
        over = out.terminated | out.truncated | (self._length >= self._schedule.max_steps)
        if self._schedule.patience < np.inf:
            np.copyto(self._rewarded_at, self._length, where=out.first | (out.reward > 0))
            over |= self._length - self._rewarded_at >= self._schedule.patience
        over &= out.acted
        self._ended = over.nonzero()[0]
        if len(self._ended):
            out.truncated[over], self._playing[over] = ~out.terminated[over], False

    def snapshots(self, numbers: Sequence[int]) -> dict[int, bytes]:
        rows = cast(SimulatorRows, self._rows)
        return {number: rows.snapshot(self._names.index(number)) for number in numbers}

    def close(self) -> None:
        self._rows.close()

    def _reset(self, row: int) -> None:
        out, episode = self._out, int(self._next_episode[row])
        out.reward[row] = out.bonus[row] = out.terminated[row] = out.truncated[row] = 0
        if episode < self._schedule.episodes:
            self._rows.reset(row, self._schedule.seeds.of(episode), episode < self._batch_size)
            self._next_episode[row] += self._batch_size
            out.first[row], self._playing[row], self._length[row] = True, True, 0
