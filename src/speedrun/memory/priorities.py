"""Prioritised replay, in its proportional form (Schaul et al., 2016)."""

import math

import numpy as np

from speedrun.core.settings import Settings, setting
from speedrun.core.state import Stateful
from speedrun.core.types import Array
from speedrun.memory.timeline import Timeline
from speedrun.ops.schedules import linear

_LEAST_ERROR = 1e-6


class PrioritySettings(Settings):
    power: float = setting(
        0.0, "Transitions are drawn by their last error to this power; 0 is uniformly.", ge=0, le=1
    )
    correction: float = setting(
        0.4, "Share of the bias that weights undo at the start; it rises to 1.", ge=0, le=1
    )


class Priorities(Stateful):
    """One for each place of a timeline, in a square table with a sum for each of its rows. That
    takes a few NumPy calls for a whole batch, where a binary tree takes some for every level."""

    saved = ("table", "sums", "highest")

    def __init__(self, settings: PrioritySettings, timeline: Timeline) -> None:
        self._settings, self._timeline = settings, timeline
        self._side = math.isqrt(timeline.length * timeline.width) + 1
        self.table, self.sums = np.zeros((self._side,) * 2, np.float32), np.zeros(self._side)
        self.highest = 1.0

    def add(self) -> None:
        """The newest tick gets the highest priority yet, and those that have lost frames none."""
        timeline = self._timeline
        newest, envs = timeline.ticks - 1, np.arange(timeline.width)
        for tick in range(max(0, timeline.ticks - timeline.length), timeline.oldest + 1):
            self._set(tick, envs, 0)
        self._set(newest, envs, self.highest * timeline.acted[newest % timeline.length])

    def draw(self, count: int, rng: np.random.Generator, done: float) -> tuple[Array, Array, Array]:
        """End ticks, environments, and weights for the loss, of which the largest is 1."""
        timeline, ends = self._timeline, self.sums.cumsum()
        shares = (np.arange(count) + rng.random(count)) / count * (1 - 1e-12)
        rows = ends.searchsorted(shares * ends[-1], "right")
        within = self.table[rows].cumsum(1, np.float64)
        columns = (within <= rng.random((count, 1)) * within[:, -1:]).sum(1)
        slot, env = np.divmod(rows * self._side + columns, timeline.width)
        newest, priority = timeline.ticks - 1, self.table[rows, columns]
        weight = (priority.min() / priority) ** linear(self._settings.correction, 1, done)
        return newest - (newest - slot) % timeline.length, env, weight.astype(np.float32)

    def update(self, tick: Array, env: Array, error: Array) -> None:
        priority = (error + _LEAST_ERROR) ** self._settings.power
        self.highest = max(self.highest, float(priority.max()))
        self._set(tick, env, priority)

    def _set(self, tick: Array | int, env: Array, priority: Array | float) -> None:
        timeline = self._timeline
        rows, columns = np.divmod(tick % timeline.length * timeline.width + env, self._side)
        self.table[rows, columns] = priority
        rows = np.unique(rows)
        self.sums[rows] = self.table[rows].sum(1, np.float64)
