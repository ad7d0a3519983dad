"""The best known way into each cell of a game, after Go-Explore (Ecoffet et al., 2021)."""

import zlib
from typing import NamedTuple

import numpy as np

from speedrun.core.state import Stateful
from speedrun.core.types import Array


class Find(NamedTuple):
    """A state that the search reached."""

    cell: int
    place: int
    """The cell without what the player has done or carries."""
    score: float
    path: bytes
    """The action of each step from the start of the game."""
    snapshot: bytes


class Archive(Stateful):
    """At most `capacity` entries. When it is full, the least promising tenth makes room."""

    saved = (
        *("base", "paths", "packed", "cell", "place", "score", "visits"),
        *("drawn", "sampled", "size"),
    )

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.base = b""
        """A snapshot. All differ little from it, so with it as a dictionary they pack small."""
        self._slots: dict[int, dict[float, int]] = {}
        """By cell and score."""
        self.paths: list[bytes] = []
        self.packed: list[bytes] = []
        self.drawn: list[int] = []
        self.sampled: list[int] = []
        self.cell, self.place = np.zeros((2, capacity), np.int64)
        self.score, self.visits = np.zeros(capacity), np.zeros(capacity)

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def size(self) -> int:
        return len(self)

    @size.setter
    def size(self, size: int) -> None:
        self._slots = {}
        for slot in range(size):
            self._slots.setdefault(self.cell.item(slot), {})[self.score.item(slot)] = slot

    def visit(self, cell: int, score: float) -> None:
        if (slot := self._slots.get(cell, {}).get(score)) is not None:
            self.visits[slot] += 1

    def gain(self, cell: int, score: float, steps: int) -> int:
        """1 for a shorter way to a known score in the cell. 2 for another score there, unless a
        higher one is reached as soon: a player on its way to a prize must not be pushed out by one
        coming back with it."""
        known = self._slots.get(cell, {})
        if score in known:
            return int(steps < len(self.paths[known[score]]))
        return 2 * all(x < score or len(self.paths[slot]) > steps for x, slot in known.items())

    def add(self, find: Find) -> None:
        """Keep it, if it is a gain."""
        gain = self.gain(find.cell, find.score, len(find.path))
        if gain == 2:
            if len(self) == self._capacity:
                self._thin()
            slot = self._slots.setdefault(find.cell, {})[find.score] = len(self)
            self.cell[slot], self.place[slot], self.score[slot], self.visits[slot] = *find[:3], 0
            self.paths.append(b"")
            self.packed.append(b"")
        if gain:
            slot, self.base = self._slots[find.cell][find.score], self.base or find.snapshot
            packer = zlib.compressobj(1, zdict=self.base)
            self.paths[slot] = find.path
            self.packed[slot] = packer.compress(find.snapshot) + packer.flush()

    def best(self, horizon: float = 1e12) -> tuple[float, bytes]:
        """The score and the path with the highest score * exp(-steps / horizon)."""
        score, steps = self.score[: len(self)], np.array([len(path) for path in self.paths])
        slot = np.argmax(np.log(score.clip(1e-300)) - steps / horizon - 1e12 * (score <= 0))
        return float(score[slot]), self.paths[slot]

    def pick(self, rng: np.random.Generator) -> Find:
        """A cell to go on from. A large archive is slow to weigh, so it draws several at once."""
        if not self.drawn:
            weights = self._weights()
            self.drawn = rng.choice(len(self), 1 + len(self) // 400, p=weights).tolist()
        return self.take(self.drawn.pop())

    def sample(self, count: int, rng: np.random.Generator) -> list[int]:
        """Slots, least visited first, in which every inventory has an equal share."""
        if len(self.sampled) < count:
            weights = self._by_inventory(1 / (1 + self._ranks()[1]) ** 2)
            self.sampled = rng.choice(len(self), count * (1 + len(self) // 400), p=weights).tolist()
        slots, self.sampled = self.sampled[-count:], self.sampled[:-count]
        return sorted(slots, key=self.visits.item)

    def take(self, slot: int) -> Find:
        self.visits[slot] += 1
        snapshot = zlib.decompressobj(zdict=self.base).decompress(self.packed[slot])
        place, score = int(self.place[slot]), float(self.score[slot])
        return Find(int(self.cell[slot]), place, score, self.paths[slot], snapshot)

    def _weights(self) -> Array:
        """Most picks go to seldom visited entries with one of the highest scores. The rest go to
        seldom visited cells, whatever the score, so that a dead end is left again."""
        visits, (rank, rank_in_cell, cell) = self.visits[: len(self)], self._ranks()
        by_score = (1 + visits) ** -1.5 / (1 + rank) ** 2
        by_cell = (1 + np.bincount(cell, visits)[cell]) ** -1.5 / (1 + rank_in_cell) ** 2
        return np.asarray(0.7 * by_score / by_score.sum() + 0.3 * self._by_inventory(by_cell))

    def _ranks(self) -> tuple[Array, Array, Array]:
        """How many scores lie above each entry's: in all, and up to its cell's best. Then a small
        number for its cell."""
        scores, rank = np.unique(-self.score[: len(self)], return_inverse=True)
        cells, cell = np.unique(self.cell[: len(self)], return_inverse=True)
        best_there = np.full(len(cells), len(scores))
        np.minimum.at(best_there, cell, rank)
        return rank, rank - best_there[cell], cell

    def _by_inventory(self, weights: Array) -> Array:
        """Chances with an equal share for each inventory, since an item that is kept for later
        lags in score behind one that is spent at once."""
        kinds, kind = np.unique((self.cell - self.place)[: len(self)], return_inverse=True)
        return np.asarray(weights / np.bincount(kind, weights)[kind] / len(kinds))

    def _thin(self) -> None:
        weights = self._weights()
        weights[self.paths.index(self.best()[1])] = np.inf
        kept = np.sort(weights.argsort()[max(1, len(self) // 10) :])
        for column in (self.cell, self.place, self.score, self.visits):
            column[: len(kept)] = column[kept]
        self.paths = [self.paths[slot] for slot in kept]
        self.packed = [self.packed[slot] for slot in kept]
        self.size, self.drawn, self.sampled = len(kept), [], []
