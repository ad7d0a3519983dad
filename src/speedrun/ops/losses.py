"""Losses, each a mean over a batch [B]."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def huber(
    prediction: Tensor, target: Tensor, threshold: float = math.inf, reduction: str = "mean"
) -> Tensor:
    """d^2 / 2 where |d| < threshold, else threshold * (|d| - threshold / 2) (Huber, 1964)."""
    return functional.huber_loss(prediction, target, reduction, delta=min(threshold, 1e30))


def policy_gradient(log_prob: Tensor, advantage: Tensor) -> Tensor:
    """-advantage * log pi(a|s) (Williams, 1992)."""
    return -(advantage * log_prob).mean()


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """-min(ratio * A, clip(ratio, 1 - clip, 1 + clip) * A) (Schulman et al., 2017)."""
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


def roughness(action: Tensor, neighbours: Tensor, weight: Tensor) -> Tensor:
    """Weighted distance from actions [B, A] to those just before and after them, [B, 2, A].

    With the neighbours held fixed, its gradient is that of the total variation of the actions over
    time: the temporal term of CAPS (Mysore et al., 2021), without a second pass of the network.
    """
    return ((action[:, None] - neighbours).abs().mean((0, 1)) * weight).sum()


def approximate_kl(log_ratio: Tensor) -> Tensor:
    """KL(old || new) on samples of the old policy: the mean of r - 1 - log r, r = new / old."""
    return (log_ratio.clamp(max=20).expm1() - log_ratio).mean()
