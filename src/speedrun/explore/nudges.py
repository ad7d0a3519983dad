"""Iizuka's ways of pushing a policy out of its habits."""

import numpy as np

from speedrun.core.settings import Settings, setting
from speedrun.core.types import Array


class NudgeSettings(Settings):
    random: float = setting(0.0, "Chance of a random action.", ge=0, le=1)
    repeat: float = setting(0.0, "Chance of that, or else of the last action again.", ge=0, le=1)
    after: int = setting(225, "Steps without a score that make a scoreless spell.", ge=0)
    rise: float = setting(
        0.0, "For each step beyond those, this is added to every action's probability.", ge=0
    )
    income: float = setting(0.0, "Training reward for each step beyond those.")

    @property
    def change_actions(self) -> bool:
        return bool(self.random or self.repeat or self.rise)


def nudge(
    probabilities: Array,
    last: Array,
    scoreless: Array,
    how: NudgeSettings,
    allowed: Array | None = None,
) -> Array:
    """The chances [B, A] with which actions are really taken, given the policy's."""
    chances = probabilities + how.rise * np.maximum(scoreless - how.after, 0)[:, None]
    forced = max(how.random, how.repeat)
    chances = chances * ((1 - forced) / chances.sum(1, keepdims=True))
    chances += how.random / chances.shape[1]
    chances[np.arange(len(last)), last] += forced - how.random
    if allowed is not None:
        chances = (chances + 1e-30) * allowed
        chances /= chances.sum(1, keepdims=True)
    return np.asarray(chances)
