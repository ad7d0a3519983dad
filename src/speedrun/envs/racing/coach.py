"""Rules that hold only in training, in either simulator. No score is affected by them."""

import math
from typing import NamedTuple, Self

from speedrun.envs.racing.race import OFF_THE_FIELD
from speedrun.envs.racing.state import HALF_ROAD, Race, compiled
from speedrun.envs.settings import RacingSettings

_TILES_PAST_A_GAP = 3  # by then no wheel can still reach it


class Rules(NamedTuple):
    patience: int
    cut_fails: bool
    lap_continues: bool
    centre_reward: float
    round_rewards: bool

    @classmethod
    def of(cls, settings: RacingSettings) -> Self:
        return cls(*(getattr(settings, name) for name in cls._fields))


@compiled
def coach(race: Race, rules: Rules, reward: float, over: bool) -> tuple[float, bool, bool]:
    """After a frame that paid `reward`: the learner's bonus, and its terminated and truncated."""
    bonus = round(10 * reward) / 10 - reward if rules.round_rewards else 0.0
    if rules.centre_reward:
        bonus -= rules.centre_reward * min(_off_centre(race) / HALF_ROAD, 1.0)
    if over:
        goes_on = rules.lap_continues and reward != OFF_THE_FIELD
        return bonus, not goes_on, goes_on
    race.idle_frames = 0 if reward > 0 else race.idle_frames + 1
    while race.first_unvisited < race.tiles and race.visited[race.first_unvisited]:
        race.first_unvisited += 1
    cut = rules.cut_fails and race.reached - race.first_unvisited >= _TILES_PAST_A_GAP
    return bonus, cut, 0 < rules.patience <= race.idle_frames


@compiled
def _off_centre(race: Race) -> float:
    nearest, least = 0, 1e18
    for tile in range(race.tiles):
        square = (race.centre_x[tile] - race.x) ** 2 + (race.centre_y[tile] - race.y) ** 2
        if square < least:
            nearest, least = tile, square
    dx, dy = race.x - race.centre_x[nearest], race.y - race.centre_y[nearest]
    return math.fabs(dx * race.right_x[nearest] + dy * race.right_y[nearest])
