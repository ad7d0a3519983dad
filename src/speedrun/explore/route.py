"""A path that the search found, played again to see where it goes."""

from typing import NamedTuple, Self

import numpy as np

from speedrun.core.seeding import EpisodeSeeds
from speedrun.core.types import Array
from speedrun.envs.batch import Schedule
from speedrun.envs.pool import Pool
from speedrun.explore.cells import Cells, scene_column

STRIDE = 4
"""Steps in a section of a route. Each section begins with a snapshot."""
_LONGEST_LOOP, _LONGEST_PAUSE = 300, 32


def pause(rng: np.random.Generator, chance: float) -> bytes:
    """With that chance, some idle actions, so that those after them meet other timing."""
    return bytes(int(rng.integers(_LONGEST_PAUSE)) * (rng.random() < chance))


class Route(NamedTuple):
    """Entry i of an array describes the game after i of the actions."""

    actions: bytes
    snapshots: list[bytes]
    zone: Array
    """A player must be in the same."""
    point: Array
    score: Array
    """Without penalties, which a player may well avoid."""
    column: int
    """Which of the numbers that `Cells.fine` gives is the zone."""
    reach: float
    """The most that a match may be off."""
    slack: float
    """The most that it may be further off than the nearest."""
    window: int
    """How far ahead a player may rejoin the route."""

    @classmethod
    def trace(cls, path: bytes, root: bytes, envs: Pool, cells: Cells) -> Self:
        """`envs` is one game without sticky actions. `path` starts at the snapshot `root`."""
        marks, rewards, snapshots = (
            [cells.fine(envs.start(Schedule(EpisodeSeeds("train", 0))), envs)],
            [0.0],
            [root],
        )
        for done, action in enumerate(path, 1):
            envs.send(np.array([[action]]), {0: root} if done == 1 else None)
            step = envs.receive()
            marks.append(cells.fine(step, envs))
            rewards.append(max(step.reward.item(), 0))
            if done % STRIDE == 0 and done < len(path):
                snapshots.append(envs.snapshots([0])[0])
        numbers, point = (np.concatenate(column) for column in zip(*marks, strict=True))
        column, score = scene_column(numbers, point), np.cumsum(rewards)
        zone = numbers[:, column].astype(np.int64)
        return cls(path, snapshots, zone, point, score, column, *cells.tolerances(point))

    def follow(self, index: Array, zone: Array, point: Array, score: Array) -> Array:
        """How far along each player now is, having been at `index`. It never goes back."""
        ahead = np.minimum(index[:, None] + np.arange(self.window + 1), len(self.actions))
        distance = self._distance(ahead, zone, point, score)
        near = distance <= np.minimum(distance.min(1, keepdims=True) + self.slack, self.reach)
        return np.asarray(np.where(near, ahead, index[:, None]).max(1))

    def locate(self, zone: Array, point: Array, score: Array) -> int | None:
        """The nearest place for one player who has all the points of that part of the route."""
        stage = np.flatnonzero(self.score == self.score[self.score <= score].max(initial=-np.inf))
        distance = self._distance(stage[None], zone, point, score)[0]
        return int(stage[distance.argmin()]) if np.isfinite(distance).any() else None

    def section(self, index: Array) -> Array:
        """The end of the route is past its last section, however short that is."""
        return np.where(index < len(self.actions), index // STRIDE, len(self.snapshots))

    def shortcuts(self) -> Array:
        """For each index, the last one soon after it where the route is back at the same point."""
        later = np.arange(len(self.zone))
        for i in range(len(later)):
            rest = np.arange(i, min(i + _LONGEST_LOOP, len(later)))
            marks = (column[i : i + 1] for column in (self.zone, self.point, self.score))
            later[i] = rest[self._distance(rest[None], *marks)[0] <= self.reach / 4].max()
        return later

    def _distance(self, places: Array, zone: Array, point: Array, score: Array) -> Array:
        possible = (self.zone[places] == zone[:, None]) & (self.score[places] <= score[:, None])
        distance, players = np.full(possible.shape, np.inf), possible.nonzero()[0]
        distance[possible] = np.abs(self.point[places[possible]] - point[players]).sum(1)
        return distance
