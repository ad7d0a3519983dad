"""From a network's actions to an environment's: the one place where they are rescaled."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from speedrun.core.errors import UserError
from speedrun.core.types import Array
from speedrun.envs.spaces import assemble, leaves, part_of


class ActionPart:
    """One space that is no Dict or Tuple. It has either `choices` or `reals`."""

    def __init__(
        self, space: Space[Any], subset: Sequence[int], pairs: Sequence[tuple[int, int]]
    ) -> None:
        self.space, self.subset, self.pairs = space, np.array(subset, np.int64), pairs
        self.choices: tuple[int, ...] = ()
        self.reals, self.bounded = 0, True
        self.start: Any = 0
        match space:
            case spaces.Discrete():
                self.choices, self.start = (len(subset) or int(space.n),), space.start
            case spaces.MultiDiscrete():
                self.choices, self.start = tuple(space.nvec.ravel().tolist()), space.start.ravel()
            case spaces.MultiBinary():
                self.choices = (2,) * spaces.flatdim(space)
            case spaces.Box():
                self.low, self.high = (x.ravel().astype(float) for x in (space.low, space.high))
                # Some environments write "no bound" as the largest float.
                finite = (self.low > -1e30) & (self.high < 1e30)
                low, high = np.where(finite, self.low, -1), np.where(finite, self.high, 1)
                self.radius = (high - low) / 2
                self.start = np.clip(low + self.radius, self.low, self.high)
                self.reals, self.bounded = len(low) - len(pairs), bool(finite.all())

    def decode(self, actions: Array) -> Array:
        """[N, size] to [N, *space.shape], every row inside the space."""
        if len(self.subset):
            actions = self.subset[actions]
        elif self.choices:
            actions = actions + self.start
        else:
            actions = self._unpair(actions) if self.pairs else actions
            actions = np.clip(self.start + self.radius * actions, self.low, self.high)
            if not np.issubdtype(self.space.dtype, np.floating):
                actions = actions.round()
        return actions.astype(self.space.dtype).reshape(len(actions), *self.space.shape or ())

    def unpairing(self) -> tuple[list[int], Array]:
        """For each dimension of the space, the network's number that drives it, and a sign: 0 where
        it is the same, 1 or -1 where its part above or below zero spans the dimension."""
        firsts = {second: first for first, second in self.pairs}
        own = [i for i in range(len(self.low)) if i not in firsts]
        sources = [own.index(firsts.get(i, i)) for i in range(len(self.low))]
        signs = [(i in firsts.values()) - (i in firsts) for i in range(len(self.low))]
        return sources, np.array(signs)

    def _unpair(self, actions: Array) -> Array:
        sources, signs = self.unpairing()
        wide = actions[:, sources].astype(float)
        return np.where(signs, 2 * (signs * wide).clip(0) - 1, wide)


class Actions:
    """A network gives a row of `size` numbers for each environment.

    First come the choices: number i is an index below `choices[i]`. Then come `reals` real numbers,
    where -1 to 1 spans each dimension that has two finite bounds.
    """

    def __init__(
        self, space: Space[Any], subset: Sequence[int] = (), pairs: Sequence[tuple[int, int]] = ()
    ) -> None:
        paired = [index for pair in pairs for index in pair]
        if pairs and not (
            isinstance(space, spaces.Box)
            and len({*paired}) == len(paired)
            and max(paired) < spaces.flatdim(space)
        ):
            raise UserError(
                "env.paired_actions must name different dimensions of a Box action space."
            )
        self.space, self.nested = space, isinstance(space, spaces.Dict | spaces.Tuple)
        self.parts = {path: ActionPart(leaf, subset, pairs) for path, leaf in leaves(space)}
        parts = self.parts.values()
        self.choices = tuple(count for part in parts for count in part.choices)
        self.reals, self.bounded = sum(p.reals for p in parts), all(p.bounded for p in parts)
        self.size = len(self.choices) + self.reals
        if not self.size:
            raise UserError("The action space is empty.")
        self.dtype = np.dtype(np.float32 if self.reals else np.int64)
        self.columns: list[slice] = []
        """Of each part, in a network's row."""
        ends = [0, len(self.choices)]
        for part in parts:
            start, kind = ends[not part.choices], not part.choices
            ends[kind] += len(part.choices) + part.reals
            self.columns.append(slice(start, ends[kind]))
        kinds = [(part.space.dtype, part.space.shape or ()) for part in parts]
        self.decoded = np.dtype([("", *kind) for kind in kinds] if self.nested else kinds[0])
        """The type of one row of what `decode` gives."""
        self.possible = np.arange(max(self.choices, default=0)) < np.array(self.choices)[:, None]
        """[choices, most options]: a network pads each choice to the longest."""
        self._is_int = isinstance(space, spaces.Discrete)

    @property
    def one_choice(self) -> bool:
        return len(self.choices) == self.size == 1

    def decode(self, actions: Array) -> Array:
        """A network's rows [N, size] as members of the space."""
        if not self.nested:
            return self.parts[()].decode(actions)
        decoded = np.empty(len(actions), self.decoded)
        for number, part in enumerate(self.parts.values()):
            decoded[f"f{number}"] = part.decode(actions[:, self.columns[number]])
        return decoded

    def one(self, decoded: Array, row: int) -> Any:
        """A row as `env.step` takes it, with ints, and arrays that the environment may keep."""
        if not self.nested:
            return decoded.item(row) if self._is_int else decoded[row, ...].copy()
        values = (
            decoded[f"f{number}"].item(row)
            if isinstance(part.space, spaces.Discrete)
            else decoded[f"f{number}"][row, ...].copy()
            for number, part in enumerate(self.parts.values())
        )
        return assemble(self.space, values)

    def zeros(self, count: int) -> Array:
        return np.zeros((count, self.size), self.dtype)

    def allowed(self, mask: Any, final: bool = False) -> Array:
        """An environment's mask in the flat layout of `possible`. ValueError if it is wrong.

        It is a flag for each option of each choice: in one array, or nested like the action.
        """
        if self.nested and isinstance(mask, dict | tuple):
            mask = [part_of(mask, path) for path, part in self.parts.items() if part.choices]
        flags = _flat(mask)
        if len(flags) != sum(self.choices):
            raise ValueError(
                f"the action mask has {len(flags)} entries, not {sum(self.choices)}: give one for"
                " each option, 1 if it is allowed and 0 if not"
            )
        if flags.dtype != bool and not ((flags == 0) | (flags == 1)).all():
            raise ValueError("the action mask must hold only 1 for allowed and 0 for not allowed")
        allowed = self.possible.copy()
        allowed[self.possible] = flags
        if not allowed.any(1).all():
            if not final:
                raise ValueError("the action mask allows nothing, though the episode goes on")
            allowed = self.possible
        return allowed.ravel()


def _flat(mask: Any) -> Array:
    if isinstance(mask, list | tuple) and len(mask) and not np.isscalar(mask[0]):
        return np.concatenate([_flat(part) for part in mask])
    return np.ravel(mask)
