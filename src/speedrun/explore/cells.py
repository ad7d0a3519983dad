"""Two ways to tell the states of a game apart: by facts from its RAM, or by shrunken frames."""

from typing import Protocol, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from speedrun.core.types import Array, Step
from speedrun.envs.pool import Pool

# Rows of small numbers become one number each, as a sum with these weights. So a cell less its
# place is a number for what the player carries.
_MIXER = np.random.default_rng(0).integers(-(2**44), 2**44, 4096)
_LEVELS = (4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)
_FRAMES_IN_A_CELL = 8  # as in Go-Explore


def _digest(*columns: Array) -> Array:
    table = np.column_stack(columns).astype(np.int64)
    return np.asarray(table @ _MIXER[: table.shape[1]])


def _frame_cells(frames: Array, levels: int) -> Array:
    return _digest(frames.reshape(len(frames), -1).astype(int) * levels // 256)


class Cells(Protocol):
    """Each method gives a row for each environment."""

    def coarse(self, step: Step) -> tuple[Array, Array]:
        """For the search: the cell, and the place that it is in."""

    def fine(self, step: Step, envs: Pool) -> tuple[Array, Array]:
        """For following a route: numbers of which one names the scene, and a point to be near."""

    def tolerances(self, points: Array) -> tuple[float, float, int]:
        """For a route through these: `Route.reach`, `slack` and `window`."""


class RamCells:
    def coarse(self, step: Step) -> tuple[Array, Array]:
        f = step.facts
        place = (f["level"], f["room"], f["x"] // 8, f["y"] // 16)
        return _digest(*place, f["inventory"]), _digest(*place)

    def fine(self, step: Step, envs: Pool) -> tuple[Array, Array]:
        f = step.facts
        point = np.column_stack([f["x"], f["y"]]).astype(np.float32)
        return _digest(f["level"], f["room"], f["inventory"])[:, None], point

    def tolerances(self, points: Array) -> tuple[float, float, int]:
        return 7.0, 7.0, 24


class FrameCells:
    """The search's own observations are already as small as a cell."""

    def __init__(self, levels: int) -> None:
        self.levels = levels

    @classmethod
    def fitted_to(cls, frames: Array) -> Self:
        """With the fewest shades that make a cell of every so many different frames."""
        wanted = len(np.unique(_frame_cells(frames, 256))) / _FRAMES_IN_A_CELL
        enough = (n for n in _LEVELS if len(np.unique(_frame_cells(frames, n))) >= wanted)
        return cls(next(enough))

    def coarse(self, step: Step) -> tuple[Array, Array]:
        cell = _frame_cells(step.observation, self.levels)
        return cell, cell

    def fine(self, step: Step, envs: Pool) -> tuple[Array, Array]:
        """Two scenes may look the same, so the RAM has a say. The zero is for a game with one."""
        frames = step.observation[:, -1]
        count, height, width = len(frames), frames.shape[1] // 4, frames.shape[2] // 4
        rows = frames[:, : 4 * height, : 4 * width].reshape(count, height, 4, -1).sum(2, np.float32)
        point = sum(rows[:, :, column::4] for column in range(4))
        return np.pad(envs.rams(), ((0, 0), (1, 0))), np.reshape(point, (count, -1)) / 16

    def tolerances(self, points: Array) -> tuple[float, float, int]:
        """With more reach, a player on the other side of the screen would match by chance. The
        window is long because these routes wander, and a policy cannot tell the passes apart."""
        apart = min(3, len(points) - 1)
        reach = float(np.median(np.abs(points[apart:] - points[:-apart]).sum(1))) + 1
        return reach, reach / 10, 128


def scene_column(numbers: Array, points: Array) -> int:
    """Of the numbers along a route, the one that names the scene. Several change when the point
    leaps, and seldom else; of those it has the most values, as the rest tell only its kind."""
    moves = np.abs(np.diff(points, axis=0, append=points[-1:])).sum(1)
    moves = np.maximum(moves[:-1], moves[1:])  # the picture may be a step behind
    usual = np.median(sliding_window_view(np.pad(moves, 7, "reflect"), 15), 1)
    fit = np.where(moves > 2 * usual, 1, -1) @ (numbers[1:] != numbers[:-1])
    values = np.array([len(np.unique(column)) for column in numbers.T])
    return int(np.argmax(values * (fit >= max(0.7 * fit.max(), 2))))  # once may be chance


def lost_life(before: Array, after: Array) -> Array:
    """From the facts of two ticks. A game that tells of a death at once is believed at once."""
    return np.asarray((after["lives"] < before["lives"]) | (after["dying"] > 0))
