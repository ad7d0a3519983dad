"""One race as a NumPy record. Its bytes are a snapshot."""

import contextlib
from pathlib import Path
from typing import Any

import numba
import numpy as np

FRAME = 1 / 50  # seconds
FIELD = 2000 / 6  # from the centre to the edge of the world
HALF_ROAD = 40 / 6
MOST_TILES = 512

RACE = np.dtype(
    [
        # The track. Tile i lies between the cross-sections i - 1 and i.
        ("tiles", np.int64),
        ("centre_x", np.float64, (MOST_TILES,)),
        ("centre_y", np.float64, (MOST_TILES,)),
        ("right_x", np.float64, (MOST_TILES,)),  # a unit vector across the road
        ("right_y", np.float64, (MOST_TILES,)),
        ("kerb", np.int8, (MOST_TILES,)),  # -1 on the left, 1 on the right, or 0
        ("visited", np.uint8, (MOST_TILES,)),
        # The car. Position and velocity are those of its centre of mass.
        *((name, np.float64) for name in ("x", "y", "angle", "vx", "vy", "turn_rate")),
        *((name, np.float64) for name in ("steering", "throttle")),
        ("spin", np.float64, (4,)),  # front left, front right, rear left, rear right
        ("on_road", np.uint8, (4,)),
        # The race.
        ("frames", np.int64),
        ("reached", np.int64),  # tiles visited
        ("paid", np.int64),  # tiles that the reward has counted
        ("idle_frames", np.int64),  # since the last new tile
        ("first_unvisited", np.int64),
    ],
    align=True,
)

Race = Any
"""A record of that type, as compiled code sees it."""

compiled = numba.njit(cache=True, fastmath=True, error_model="numpy")


def _forget_stale_code() -> None:
    """Numba checks only a function's own file, though its cache holds the callees' code too."""
    here = Path(__file__).parent
    newest = max(path.stat().st_mtime for path in here.glob("*.py"))
    for index in here.glob("__pycache__/*.nbi"):
        with contextlib.suppress(OSError):
            if index.stat().st_mtime < newest:
                index.unlink()


_forget_stale_code()
