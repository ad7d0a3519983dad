"""Proximal policy optimisation (Schulman et al., 2017)."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from speedrun.algos.on_policy import OnPolicy, OnPolicySettings, Samples
from speedrun.core.settings import setting
from speedrun.core.types import Array
from speedrun.ops import losses


class PPOSettings(OnPolicySettings):
    epochs: int = setting(8, "Passes over each rollout.", ge=1)
    batch_size: int = setting(256, "Decisions in one optimiser step.", ge=1)
    clip: float = setting(0.2, "How far a probability ratio may usefully move from 1.", gt=0)


class PPO(OnPolicy):
    settings_type = PPOSettings
    settings: PPOSettings

    def policy_loss(self, log_prob: Tensor, samples: Samples) -> Tensor:
        ratio = (log_prob - samples.log_prob).clamp(max=20).exp()
        return losses.clipped_surrogate(ratio, samples.advantage, self.settings.clip)

    def largest_batch(self) -> tuple[str, int]:
        return "batch_size", min(self.settings.batch_size, super().largest_batch()[1])

    def minibatches(self, count: int, each: int = 1) -> Iterator[Array]:
        """A rollout's last tick may bring a few decisions too many. Each epoch leaves out as many,
        so that batches keep their shapes, and can be recorded."""
        used = min(count, super().largest_batch()[1]) if each == 1 else count
        size = max(1, self.settings.batch_size // each)
        # A last one of under half the size joins the one before: its gradient would be too noisy.
        starts = range(size, used - (size - 1) // 2, size)
        for _ in range(self.settings.epochs):
            yield from np.split(self.rng.permutation(count)[:used], starts)
