"""Uniform replay of n-step transitions (Lin, 1992)."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from speedrun.core.types import Array
from speedrun.memory.timeline import Timeline
from speedrun.nets.view import View
from speedrun.ops.returns import n_step_returns


class Transitions(NamedTuple):
    """The target for `action` in `view` is `reward + discount * value(next_view)`."""

    view: View
    action: Tensor
    reward: Tensor
    discount: Tensor
    next_view: View
    weight: Tensor | None = None
    """If they were drawn by priority, what undoes that."""

    def mean(self, losses: Tensor) -> Tensor:
        return (losses if self.weight is None else losses * self.weight).mean()


def draw(
    timeline: Timeline, count: int, rng: np.random.Generator, replacement: bool = True
) -> tuple[Array, Array]:
    """The end ticks and environments of `count` transitions, of which there must be at least one.

    Even without `replacement` they repeat while fewer than `count` exist.
    """
    start = timeline.oldest + 1
    places = (timeline.ticks - start) * timeline.width
    tries = count + count // 4
    while True:  # places that hold a reset are passed over
        if replacement:
            picks = rng.integers(places, size=tries)
        else:
            picks = rng.choice(places, min(tries, places), replace=False)
        tick, env = start + picks // timeline.width, picks % timeline.width
        real = timeline.acted[tick % timeline.length, env].nonzero()[0][:count]
        if len(real) == count:
            return tick[real], env[real]
        replacement, tries = replacement or tries >= places, 2 * tries


def transitions(
    timeline: Timeline,
    tick: Array,
    env: Array,
    steps: int,
    gamma: float,
    weight: Tensor | None = None,
) -> Transitions:
    """Extend each drawn transition to `steps` steps, or as far as its episode has gone."""
    ticks = tick + np.arange(steps)[:, None]
    places = (ticks % timeline.length, env)
    acted = timeline.acted[places] & (ticks < timeline.ticks)
    reward, discount, length = n_step_returns(
        timeline.reward[places], timeline.terminated[places], acted, gamma
    )
    return Transitions(
        timeline.view(tick - 1, env),
        timeline.tensor(timeline.action[places[0][0], env]),
        timeline.tensor(reward),
        timeline.tensor(discount),
        timeline.view(tick - 1 + length, env),
        weight,
    )
