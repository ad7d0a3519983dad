"""The newest stretch of a timeline, which an on-policy learner uses once."""

import numpy as np

from speedrun.core.types import Array
from speedrun.memory.timeline import Timeline
from speedrun.nets.view import View


class Rollout:
    """Everything after tick `start`. Columns are [T, N], and entry t leaves state t for t + 1.

    A place is an index into the [T + 1, N] states, read row by row.
    """

    def __init__(self, timeline: Timeline, start: int) -> None:
        self._timeline, self._start = timeline, start
        rows = np.arange(start + 1, timeline.ticks) % timeline.length
        self.action, self.reward = timeline.action[rows], timeline.reward[rows]
        self.terminated, self.acted = timeline.terminated[rows], timeline.acted[rows]
        self.decisions = np.flatnonzero(self.acted)
        """The places where an action was taken."""
        self.states = np.union1d(self.decisions, self.decisions + timeline.width)
        """Those, and the places that they led to."""

    def neighbours(self) -> Array:
        """For each decision, the places before and after it in its episode, [B, 2]. The first of an
        episode or of the rollout stands in for its own earlier neighbour."""
        width, here = self._timeline.width, self.decisions
        follows = (here >= width) & self.acted.ravel()[here - width]
        return np.stack([here - width * follows, here + width], 1)

    def view(self, places: Array) -> View:
        tick, env = np.divmod(places, self._timeline.width)
        return self._timeline.view(self._start + tick, env)

    def stretches(self, length: int) -> Array:
        """The first places of stretches of `length` ticks that between them hold every decision."""
        tick, env = np.divmod(self.decisions, self._timeline.width)
        return np.unique((tick - tick % length) * self._timeline.width + env)

    def sequences(self, firsts: Array, length: int) -> tuple[View, Array]:
        """A view of those stretches, and which of `decisions` its outputs belong to."""
        timeline, (first, env) = self._timeline, np.divmod(firsts, self._timeline.width)
        ticks = first + np.arange(min(length, len(self.acted)))[:, None]
        inside, ticks = ticks < len(self.acted), np.minimum(ticks, len(self.acted) - 1)
        acted = self.acted[ticks, env] & inside
        view, keep = (
            timeline.sequence(self._start + ticks, env),
            timeline.tensor(np.flatnonzero(acted)),
        )
        view = view._replace(
            keep=keep, allowed=None if view.allowed is None else view.allowed[keep]
        )
        return view, self.decisions.searchsorted((ticks * timeline.width + env)[acted])
