"""From a network's actions to an environment's: the one place where they are rescaled."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from speedrun.core.errors import UserError
from speedrun.core.types import Array


class Actions:
    """A network gives a row of `size` numbers for each environment.

    If `choices` is not empty, number i is an index below `choices[i]`. Otherwise the numbers are
    real, and -1 to 1 spans each dimension that has two finite bounds.
    """

    def __init__(
        self, space: Space[Any], subset: Sequence[int] = (), pairs: Sequence[tuple[int, int]] = ()
    ) -> None:
        self.space = space
        self.choices: tuple[int, ...] = ()
        self.bounded = True
        self._is_int = isinstance(space, spaces.Discrete)
        self._subset = np.array(subset, np.int64)
        self._start: Any = 0
        match space:
            case spaces.Discrete():
                self.choices, self._start = (len(subset) or int(space.n),), space.start
            case spaces.MultiDiscrete():
                self.choices, self._start = tuple(space.nvec.ravel().tolist()), space.start.ravel()
            case spaces.MultiBinary():
                self.choices = (2,) * spaces.flatdim(space)
            case spaces.Box():
                self._low, self._high = (x.ravel().astype(float) for x in (space.low, space.high))
                # Some environments write "no bound" as the largest float.
                finite = (self._low > -1e30) & (self._high < 1e30)
                low, high = np.where(finite, self._low, -1), np.where(finite, self._high, 1)
                self._radius = (high - low) / 2
                self._start = np.clip(low + self._radius, self._low, self._high)
                self.bounded = bool(finite.all())
            case _:
                raise UserError(
                    f"{type(space).__name__} action spaces are not supported: use Box, Discrete,"
                    " MultiDiscrete or MultiBinary."
                )
        self.size = len(self.choices) or len(self._low) - len(pairs)
        self._pairs, paired = pairs, [index for pair in pairs for index in pair]
        if pairs and (
            self.choices or len({*paired}) < len(paired) or max(paired) >= len(self._low)
        ):
            raise UserError(
                "env.paired_actions must name different dimensions of a Box action space."
            )
        self.dtype = np.dtype(np.int64 if self.choices else np.float32)

    def decode(self, actions: Array) -> Array:
        """[N, size] to [N, *space.shape], every row inside the space."""
        if len(self._subset):
            actions = self._subset[actions]
        elif self.choices:
            actions = actions + self._start
        else:
            actions = self._unpair(actions) if self._pairs else actions
            actions = np.clip(self._start + self._radius * actions, self._low, self._high)
            if not np.issubdtype(self.space.dtype, np.floating):
                actions = actions.round()
        return actions.astype(self.space.dtype).reshape(len(actions), *self.space.shape or ())

    def zeros(self, count: int) -> Array:
        return np.zeros((count, self.size), self.dtype)

    def _unpair(self, actions: Array) -> Array:
        """The second of each pair has no number of its own, and at zero both are at their least."""
        wide = np.empty((len(actions), len(self._low)))
        seconds = {second for _, second in self._pairs}
        wide[:, [i for i in range(wide.shape[1]) if i not in seconds]] = actions
        for first, second in self._pairs:
            axis = wide[:, first].copy()
            wide[:, first], wide[:, second] = 2 * axis.clip(0) - 1, 2 * (-axis).clip(0) - 1
        return wide

    def one(self, decoded: Array, row: int) -> Any:
        """A row as `env.step` takes it: an int, or an array that the environment may keep."""
        return decoded.item(row) if self._is_int else decoded[row, ...].copy()
