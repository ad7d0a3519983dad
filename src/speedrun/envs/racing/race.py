"""The game itself: starting a race, and what each frame pays."""

import numpy as np

from speedrun.core.types import Array
from speedrun.envs.racing.car import advance, origin, put_on_start
from speedrun.envs.racing.state import FIELD, RACE, Race, compiled
from speedrun.envs.racing.track import draw_track, kerbs

OFF_THE_FIELD = -100.0
TIME_LIMIT = 1000  # frames


def start_race(races: Array, row: int, rng: np.random.Generator) -> None:
    lay_track(races, row, draw_track(rng))


def lay_track(races: Array, row: int, track: Array) -> None:
    """Begin a race on cross-sections (heading, x, y)."""
    races[row] = np.zeros((), RACE)
    race, count = races[row], len(track)
    race["tiles"], race["kerb"][:count] = count, kerbs(track[:, 0])
    race["centre_x"][:count], race["centre_y"][:count] = track[:, 1], track[:, 2]
    race["right_x"][:count], race["right_y"][:count] = np.cos(track[:, 0]), np.sin(track[:, 0])
    put_on_start(race, track[0])
    _settle(races, row)


# Python calls compiled code with the array of races: passing one record costs far more.


@compiled
def _settle(races: Array, row: int) -> None:
    advance(races[row], 0.0, 0.0, 0.0)


@compiled
def play_frames(
    races: Array, steer: float, gas: float, brake: float, count: int
) -> tuple[float, bool, int]:
    """Hold an action in the first race. Gives the reward, whether it is over, and its frames."""
    race, total, over = races[0], 0.0, False
    for _ in range(count):
        reward, over = play_frame(race, steer, gas, brake)
        total += reward
        if over or race.frames >= TIME_LIMIT:
            break
    return total, over, race.frames


@compiled
def play_frame(race: Race, steer: float, gas: float, brake: float) -> tuple[float, bool]:
    """The reward, and whether the race is over: every tile is visited, or the field is left."""
    advance(race, steer, gas, brake)
    race.frames += 1
    reward = 1000 * (race.reached - race.paid) / race.tiles - 0.1
    race.paid = race.reached
    x, y = origin(race)
    if max(abs(x), abs(y)) > FIELD:
        return OFF_THE_FIELD, True
    return reward, race.reached == race.tiles
