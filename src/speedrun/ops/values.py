"""Action values and their targets. Axis 1 is the action."""

from typing import Literal

from torch import Tensor

Dueling = Literal["none", "avg", "max", "naive"]


def dueling_values(output: Tensor, kind: Dueling) -> Tensor:
    """Q = V + A - baseline(A), from outputs [V, A...] (Wang et al., 2016)."""
    if kind == "none":
        return output
    value, advantage = output[:, :1], output[:, 1:]
    if kind == "avg":
        value = value - advantage.mean(1, keepdim=True)
    elif kind == "max":
        value = value - advantage.amax(1, keepdim=True)
    return value + advantage


def q_target(reward: Tensor, discount: Tensor, q_next: Tensor, q_chooser: Tensor) -> Tensor:
    """y = reward + discount * q_next[argmax q_chooser].

    Q-learning lets `q_next` choose; Double DQN (van Hasselt et al., 2016) the online network.
    """
    return reward + discount * q_next.gather(-1, q_chooser.argmax(-1, keepdim=True)).squeeze(-1)


def project(chances: Tensor, values: Tensor, support: Tensor) -> Tensor:
    """Share the chance of each of `values` between its two neighbours on the evenly spaced
    `support`, so that the mean stays (Bellemare et al., 2017). The others are [B, atoms]."""
    last = len(support) - 1
    place = ((values - support[0]) / (support[1] - support[0])).clamp(0, last)
    low = place.floor().clamp(max=last - 1)
    upper, index = chances * (place - low), low.long()
    shared = chances.new_zeros(chances.shape).scatter_add_(1, index, chances - upper)
    return shared.scatter_add_(1, index + 1, upper)
