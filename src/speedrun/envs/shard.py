"""Some rows of a batch: which episode each is playing, and when it resets or idles."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from speedrun.core.types import Array
from speedrun.envs.batch import Schedule, step_in
from speedrun.envs.interface import Interface
from speedrun.envs.rows import SimulatorRows, make_rows
from speedrun.envs.source import Source


class Shard:
    """Its arguments and results number rows as the whole batch does, and may name others' rows."""

    def __init__(self, source: Source, interface: Interface, table: Array, rows: range) -> None:
        share = slice(rows.start, rows.stop, rows.step)
        self._out = step_in(table, share)
        self._rows = make_rows(
            source, interface, self._out, np.asarray(table["action"])[share], rows
        )
        self._names, self._batch_size = rows, len(table["reward"])
        self._counts = np.zeros((3, len(rows)), np.int64)
        self._next_episode, self._length, self._rewarded_at = self._counts
        self._playing = np.zeros(len(rows), bool)

    def start(self, schedule: Schedule) -> dict[int, dict[str, float]]:
        self._schedule = schedule
        self._next_episode[:], self._playing[:] = self._names, False
        self._ended = list(range(len(self._names)))
        return self.step({})

    def step(self, restores: Mapping[int, bytes]) -> dict[int, dict[str, float]]:
        """Rows in `restores` first go back to those snapshots. Gives the numbers in the final
        `info` of each episode that ends."""
        out = self._out
        for number in filter(self._names.__contains__, restores):
            row = self._names.index(number)
            cast(SimulatorRows, self._rows).atari(row).restore(restores[number])
            self._playing[row], self._ended = True, [other for other in self._ended if other != row]
        out.first[:], out.acted[:] = False, self._playing
        self._length += self._playing
        self._rows.advance(self._playing.nonzero()[0], self._length)
        for row in self._ended:
            self._reset(row)
        over = out.terminated | out.truncated | (self._length >= self._schedule.max_steps)
        if self._schedule.patience < np.inf:
            np.copyto(self._rewarded_at, self._length, where=out.first | (out.reward > 0))
            over |= self._length - self._rewarded_at >= self._schedule.patience
        over &= out.acted
        self._ended = over.nonzero()[0].tolist()
        if self._ended:
            out.truncated[over], self._playing[over] = ~out.terminated[over], False
        return {self._names[row]: self._rows.final_numbers(row) for row in self._ended}

    def snapshots(self, numbers: Sequence[int]) -> dict[int, bytes]:
        rows = cast(SimulatorRows, self._rows)
        own = filter(self._names.__contains__, numbers)
        return {number: rows.atari(self._names.index(number)).snapshot() for number in own}

    def rams(self) -> dict[int, bytes]:
        rows = cast(SimulatorRows, self._rows)
        return {number: rows.atari(row).ram().tobytes() for row, number in enumerate(self._names)}

    def get_states(self) -> dict[int, dict[str, Any]]:
        return {
            number: {
                "counts": self._counts[:, row].tolist(),
                "playing": bool(self._playing[row]),
                "episode": self._rows.get_state(row, bool(self._playing[row])),
            }
            for row, number in enumerate(self._names)
        }

    def set_states(self, schedule: Schedule, states: Sequence[dict[str, Any]]) -> dict[int, bool]:
        """Gives whether each episode could not be brought back, and so starts afresh."""
        self._schedule, lost = schedule, {}
        for row, number in enumerate(self._names):
            state = states[number]
            back = state["episode"] is not None and self._rows.set_state(row, state["episode"])
            self._counts[:, row], self._playing[row] = state["counts"], state["playing"] and back
            lost[number] = state["playing"] and not back
        self._ended = (~self._playing).nonzero()[0].tolist()
        return lost

    def close(self) -> None:
        self._rows.close()

    def _reset(self, row: int) -> None:
        out, episode = self._out, int(self._next_episode[row])
        out.reward[row] = out.bonus[row] = out.terminated[row] = out.truncated[row] = 0
        if episode < self._schedule.episodes:
            self._rows.reset(row, self._schedule.seeds.of(episode), episode < self._batch_size)
            self._next_episode[row] += self._batch_size
            out.first[row], self._playing[row], self._length[row] = True, True, 0
