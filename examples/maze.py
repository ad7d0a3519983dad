"""A small maze, seen as a picture, that pays only for a key and then for its door.

speedrun train examples/maze.py:Maze --algo dqn --set bonus.kind=counts
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

PLAN = (
    "S..#....",
    "##.#.##.",
    "...#.#D.",
    ".###.###",
    ".....#..",
    "####.#..",
    "...#K..#",
    "...#####",
)
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
SHADES = {".": 0, "S": 0, "#": 64, "K": 128, "D": 192}
Picture = NDArray[np.uint8]


class Maze(gymnasium.Env[Picture, int]):
    """An episode always lasts `length` steps, and scores 0, 1 or 2."""

    observation_space = spaces.Box(0, 255, (16, 16), np.uint8)
    action_space = spaces.Discrete(len(MOVES))

    def __init__(self, length: int = 60) -> None:
        self.length = length

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Picture, dict]:
        super().reset(seed=seed)
        self.place, self.wanted, self.steps = (0, 0), "KD", 0
        self.floor = np.array([[SHADES[mark] for mark in row] for row in PLAN], np.uint8)
        return self.picture(), {}

    def step(self, action: int) -> tuple[Picture, float, bool, bool, dict]:
        y, x = (here + move for here, move in zip(self.place, MOVES[action], strict=True))
        reward, self.steps = 0.0, self.steps + 1
        if 0 <= y < len(PLAN) and 0 <= x < len(PLAN) and PLAN[y][x] != "#":
            self.place = (y, x)
            if self.wanted.startswith(PLAN[y][x]):
                reward, self.wanted, self.floor[y, x] = 1.0, self.wanted[1:], 0
        return self.picture(), reward, False, self.steps == self.length, {}

    def picture(self) -> Picture:
        cells = self.floor.copy()
        cells[self.place] = 255
        return cells.repeat(2, 0).repeat(2, 1)
