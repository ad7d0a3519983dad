"""Action values and their targets. The last axis is the action."""

from typing import Literal

from torch import Tensor

Dueling = Literal["none", "avg", "max", "naive"]


def dueling_values(output: Tensor, kind: Dueling) -> Tensor:
    """Q = V + A - baseline(A), from outputs [V, A...] (Wang et al., 2016)."""
    if kind == "none":
        return output
    value, advantage = output[..., :1], output[..., 1:]
    if kind == "avg":
        value = value - advantage.mean(-1, keepdim=True)
    elif kind == "max":
        value = value - advantage.amax(-1, keepdim=True)
    return value + advantage


def q_target(reward: Tensor, discount: Tensor, q_next: Tensor, q_chooser: Tensor) -> Tensor:
    """y = reward + discount * q_next[argmax q_chooser].

    Q-learning lets `q_next` choose; Double DQN (van Hasselt et al., 2016) the online network.
    """
    return reward + discount * q_next.gather(-1, q_chooser.argmax(-1, keepdim=True)).squeeze(-1)
