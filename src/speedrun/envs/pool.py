"""A batch whose rows are shared out between processes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from speedrun.core.seeding import EpisodeSeeds
from speedrun.core.types import Array, Step
from speedrun.envs.batch import Schedule, check_finite, step_in
from speedrun.envs.interface import Interface
from speedrun.envs.source import Source
from speedrun.envs.team import LocalTeam, Team


class Pool:
    """Gives the same steps however the rows are shared out.

    With `join_in`, this process steps a share too, inside `receive`. Without, it is free to learn
    between `send` and `receive`. Where the source hires its own team, that plays all rows.
    """

    def __init__(
        self,
        source: Source,
        interface: Interface,
        size: int,
        workers: int = 0,
        join_in: bool = True,
    ) -> None:
        self.size, self._interface, self._ticks = size, interface, 0
        self._team: Team = (
            source.hire(source, interface, size)
            if source.hire
            else LocalTeam(source, interface, size, range(size), workers, join_in)
        )
        self.close, table = self._team.close, self._team.table
        self._step, self._actions = step_in(table), np.asarray(table["action"])

    def start(self, schedule: Schedule) -> Step:
        self._schedule = schedule
        self._call("start", schedule)
        return check_finite(self._step, self._interface, self._ticks)

    def send(self, actions: Array, restores: Mapping[int, bytes] | None = None) -> None:
        """Atari rows in `restores` go back to those snapshots, and take their actions there."""
        self._actions[:] = self._interface.actions.decode(actions)
        self._team.ask("step", restores or {})

    def receive(self) -> Step:
        self._ticks += 1
        finals = self._team.wait()
        step = check_finite(self._step, self._interface, self._ticks)
        return step._replace(finals=[finals[row] for row in sorted(finals)]) if finals else step

    def get_state(self) -> dict[str, Any]:
        rows = self._call("get_states")
        states = [rows[row] for row in range(self.size)]
        return {"schedule": self._schedule, "ticks": self._ticks, "rows": states}

    def set_state(self, state: dict[str, Any]) -> int:
        seeds, *limits = state["schedule"]
        self._schedule, self._ticks = Schedule(EpisodeSeeds(*seeds), *limits), state["ticks"]
        return sum(self._call("set_states", self._schedule, state["rows"]).values())

    def snapshots(self, rows: Sequence[int]) -> dict[int, bytes]:
        """Of Atari rows, between a `receive` and the next `send`."""
        return self._call("snapshots", rows) if rows else {}

    def rams(self) -> Array:
        """The same, of all rows: [size, 128]."""
        rams = self._call("rams")
        return np.stack([np.frombuffer(rams[row], np.uint8) for row in range(self.size)])

    def _call(self, method: str, *arguments: Any) -> dict[int, Any]:
        self._team.ask(method, *arguments)
        return self._team.wait()
