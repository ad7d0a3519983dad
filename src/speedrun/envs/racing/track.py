"""Tracks. A given seed gives the track that CarRacing-v3 gives."""

import math

import numpy as np

from speedrun.core.types import Array
from speedrun.envs.racing.state import MOST_TILES, compiled

_WAYPOINTS = 12
_RADIUS = 150.0
_STRIDE = 3.5
_SHARPEST_TURN = 0.31
_KERB_RUN = 4
_START_LINE = -math.pi / _WAYPOINTS


def draw_track(rng: np.random.Generator) -> Array:
    """Cross-sections as rows of (heading, x, y). Heading 0 is up the y axis."""
    while True:
        draws = rng.random((_WAYPOINTS, 2))
        bearing = math.tau / _WAYPOINTS * (np.arange(_WAYPOINTS) + draws[:, 0])
        radius = _RADIUS * (1 + 2 * draws[:, 1]) / 3
        bearing[[0, -1]] = 0, math.tau - math.tau / _WAYPOINTS
        radius[[0, -1]] = 1.5 * _RADIUS
        path = _chase(bearing, radius * np.cos(bearing), radius * np.sin(bearing))
        # The path settles into a loop, so the track is its last whole lap, if that closes.
        past_start = path[:, 3] > _START_LINE
        crossings = 1 + np.flatnonzero(past_start[1:] & ~past_start[:-1])
        if len(crossings) < 2:
            continue
        lap: Array = path[crossings[-2] : crossings[-1] - 1, :3]
        heading, (dx, dy) = lap[0, 0], lap[0, 1:] - lap[-1, 1:]
        gap = math.hypot(math.cos(heading) * dx, math.sin(heading) * dy)
        if gap <= _STRIDE and len(lap) <= MOST_TILES:
            return lap


def kerbs(heading: Array) -> Array:
    """The side of each tile's kerb: the inside of every bend that keeps on for four tiles."""
    turn = heading - np.roll(heading, 1)
    direction = np.sign(turn) * (np.abs(turn) > 0.2 * _SHARPEST_TURN)
    window = np.arange(len(turn)) - np.arange(_KERB_RUN)[:, None]
    bend_ends = np.abs(direction[window].sum(0)) == _KERB_RUN
    has_kerb = np.zeros(len(turn), bool)
    has_kerb[window[:, bend_ends]] = True
    if bend_ends[: _KERB_RUN - 1].any():  # across the start line, the stock kerb reaches further
        has_kerb[np.flatnonzero(bend_ends)[0] - 2 * (_KERB_RUN - 1) :] = True
    return np.asarray(-np.sign(turn) * has_kerb)


@compiled
def _chase(bearings: Array, goal_x: Array, goal_y: Array) -> Array:
    """Five laps of a point that steers for the next waypoint: rows of (heading, x, y, bearing)."""
    path = np.empty((2500, 4))
    x, y, heading = 1.5 * _RADIUS, 0.0, 0.0
    goal, laps, below_axis = 0, 0, False
    for row in range(len(path)):
        bearing = math.atan2(y, x)
        laps += below_axis and bearing > 0
        below_axis = bearing < 0
        bearing += math.tau * below_axis
        while bearing > bearings[goal]:
            goal = (goal + 1) % _WAYPOINTS
            if goal == 0:
                bearing -= math.tau
        right_x, right_y = math.cos(heading), math.sin(heading)
        to_the_right = right_x * (goal_x[goal] - x) + right_y * (goal_y[goal] - y)
        if abs(heading - bearing) > 1.5 * math.pi:
            heading -= math.copysign(math.tau, heading - bearing)
        turn = 0.0
        if abs(to_the_right) > 0.05:
            turn = -min(max(0.006 * to_the_right, -_SHARPEST_TURN), _SHARPEST_TURN)
        x, y = x - _STRIDE * right_y, y + _STRIDE * right_x
        path[row, 0], path[row, 1], path[row, 2], path[row, 3] = heading + turn / 2, x, y, bearing
        heading += turn
        if laps == 5:
            return path[: row + 1]
    return path
