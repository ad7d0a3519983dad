"""Some rows of a batch: which episode each is playing, and when it resets or idles."""

import numpy as np

from speedrun.core.types import Array, Step
from speedrun.envs.batch import Schedule, step_in
from speedrun.envs.interface import Interface
from speedrun.envs.rows import make_rows
from speedrun.envs.source import Source


class Shard:
    def __init__(self, source: Source, interface: Interface, table: Array, rows: range) -> None:
        share = slice(rows.start, rows.stop, rows.step)
        self._out = Step(*(column[share] for column in step_in(table)))
        self._rows = make_rows(
            source, interface, self._out, np.asarray(table["action"])[share], rows
        )
        self._numbers, self._batch_size = np.array(rows), len(table["reward"])

    def start(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._next_episode = self._numbers.copy()
        self._length = np.zeros(len(self._numbers), np.int64)
        self._playing = np.zeros(len(self._numbers), bool)
        self._ended = np.arange(len(self._numbers))
        self.step()

    def step(self) -> None:
        out = self._out
        out.first[:], out.acted[:] = False, self._playing
        self._length += self._playing
        self._rows.advance(self._playing.nonzero()[0], self._length)
        for row in self._ended.tolist():
            self._reset(row)
        over = out.acted & (
            out.terminated | out.truncated | (self._length >= self._schedule.max_steps)
        )
        self._ended = over.nonzero()[0]
        if len(self._ended):
            out.truncated[over], self._playing[over] = ~out.terminated[over], False

    def close(self) -> None:
        self._rows.close()

    def _reset(self, row: int) -> None:
        out, episode = self._out, int(self._next_episode[row])
        out.reward[row] = out.bonus[row] = out.terminated[row] = out.truncated[row] = 0
        if episode < self._schedule.episodes:
            self._rows.reset(row, self._schedule.seeds.of(episode), episode < self._batch_size)
            self._next_episode[row] += self._batch_size
            out.first[row], self._playing[row], self._length[row] = True, True, 0
