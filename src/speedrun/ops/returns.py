"""Returns and advantages. Time is the first axis; `acted` is as in `core.types.Step`."""

import numpy as np

from speedrun.core.types import Array


def generalized_advantages(
    reward: Array,
    terminated: Array,
    acted: Array,
    value: Array,
    gamma: float | Array,
    lambda_: float,
) -> Array:
    """Generalised advantage estimation (Schulman et al., 2016).

        delta[t] = reward[t] + gamma * (1 - terminated[t]) * value[t + 1] - value[t]
        A[t] = acted[t] * (delta[t] + gamma * lambda * A[t + 1])

    `value` is [T + 1, N], the others and the result [T, N]. With lambda = 1 and zero values,
    A is the discounted return.
    """
    advantage = acted * (reward + gamma * ~terminated * value[1:] - value[:-1])
    carry = gamma * lambda_ * acted
    for t in reversed(range(len(advantage) - 1)):
        advantage[t] += carry[t] * advantage[t + 1]
    return np.asarray(advantage)


def n_step_returns(
    reward: Array, terminated: Array, acted: Array, gamma: float
) -> tuple[Array, Array, Array]:
    """Sum up to n steps, stopping with the episode (Sutton and Barto, 2018, section 7.1).

    The arguments are [n, B], with `acted[0]` all set. Gives, each [B]: the discounted sum, the
    discount of the value that completes it, and the number of steps summed.
    """
    live = np.logical_and.accumulate(acted)
    length = live.sum(0)
    total = gamma ** np.arange(len(reward)) @ (reward * live)
    return total, gamma**length * ~(terminated & live).any(0), length


def standardize(x: Array, least: float = 0.0) -> Array:
    """(x - mean) / max(population deviation, least), at any scale; zeros if all are equal."""
    centred, deviation = x - x.mean(), x.std()
    if deviation <= 1e-7 * np.abs(x).max():  # no more than float32 rounding
        return np.zeros(x.shape)
    return np.asarray(centred / max(deviation, least))
