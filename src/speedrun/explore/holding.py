"""Actions held for several steps, while rewards say nothing (after Dabney et al., 2021).

An untrained policy's actions cancel each other out, and so it seldom gets far from the start.
"""

import numpy as np

from speedrun.core.state import Stateful
from speedrun.core.types import Array

_ENOUGH = 8  # rollouts with something to learn from, after which actions are never held again


class Holding(Stateful):
    saved = ("chances", "telling")

    def __init__(self, longest: float, rows: int) -> None:
        self._longest = longest
        self.chances = np.zeros(rows)
        """That each row repeats its last action."""
        self.telling = 0
        """How many rollouts have had something to learn from."""

    def review(self, reward: Array, terminated: Array, rng: np.random.Generator) -> None:
        """Plan the next rollout, from the steps of the last. A constant reward tells something only
        where an episode's end cuts it off."""
        tells = bool(np.ptp(reward) or (reward[0] and terminated.any()))
        self.telling += tells
        self.chances[:] = 0
        if not tells and self.telling < _ENOUGH:
            self.chances[:] = 1 - self._longest ** -rng.random(len(self.chances))

    def apply(self, chosen: Array, last: Array, rng: np.random.Generator) -> Array:
        if not self.chances.any():
            return chosen
        return np.where((rng.random(len(chosen)) < self.chances)[:, None], last, chosen)
