"""Comparing groups of a few noisy scores, after Agarwal et al. (2021)."""

from typing import NamedTuple

import numpy as np

from speedrun.core.types import Array

_RESAMPLES = 10_000


class Estimate(NamedTuple):
    """With the ends of its 95% percentile bootstrap interval."""

    value: float
    low: float
    high: float


def interquartile_mean(scores: Array) -> Array:
    """Of the last axis, without the lowest and the highest n // 4."""
    count = scores.shape[-1]
    return np.asarray(np.sort(scores)[..., count // 4 : count - count // 4].mean(-1))


def estimate_mean(scores: Array, rng: np.random.Generator) -> Estimate:
    """The interquartile one."""
    resampled = interquartile_mean(rng.choice(scores, (_RESAMPLES, len(scores))))
    return _estimate(interquartile_mean(scores), resampled)


def estimate_advantage(ours: Array, theirs: Array, rng: np.random.Generator) -> Estimate:
    """P(a > b) + P(a = b) / 2, for a drawn from `ours` and b from `theirs`."""
    wins = _wins(ours, theirs)
    rows, columns = (rng.multinomial(n, np.full(n, 1 / n), _RESAMPLES) for n in wins.shape)
    return _estimate(wins.mean(), (rows @ wins * columns).sum(1) / wins.size)


def p_value(ours: Array, theirs: Array, rng: np.random.Generator) -> float:
    """Two-sided, of Mann and Whitney's test (1947), by shuffling which group a score is in."""
    both = np.append(ours, theirs)
    ranks = _wins(both, both).sum(1) - len(both) / 2
    shuffled = rng.permuted(np.tile(ranks, (_RESAMPLES, 1)), axis=1)[:, : len(ours)].sum(1)
    return float((np.abs(shuffled) >= abs(ranks[: len(ours)].sum())).mean())


def _wins(ours: Array, theirs: Array) -> Array:
    return np.asarray((np.sign(ours[:, None] - theirs) + 1) / 2)


def _estimate(value: Array | float, resampled: Array) -> Estimate:
    return Estimate(float(value), *np.percentile(resampled, (2.5, 97.5)).tolist())
