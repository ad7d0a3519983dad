"""Noticing that learning has collapsed, and going back to the best state with a smaller step."""

import math

import torch

from speedrun.algos.learner import Learner
from speedrun.core.state import Stateful, capture
from speedrun.core.types import Score
from speedrun.run.settings import RecoverySettings

_LEAST_RATE_SHARE = 1 / 16


class Recovery(Stateful):
    saved = ("kept", "kept_at", "means", "errors", "training", "strikes", "count", "sound_at")

    def __init__(self, settings: RecoverySettings, learner: Learner) -> None:
        self._settings, self._learner = settings, learner
        self._enabled = not learner.off_policy if settings.enabled == "auto" else settings.enabled
        self._live = [*learner.model.state_dict().values(), learner.agent_weights]
        for part in (learner.weights, learner.optimizer):
            self._live += capture(part)[0].values()
        self.kept, self.kept_at = self._copy(), 0
        self.means: list[float] = []
        self.errors: list[float] = []
        self.training: list[float] = []
        """The training score at each evaluation."""
        self.strikes = self.count = 0
        self.sound_at = 0
        """The steps at the latest evaluation that was not poor."""
        self.fell_at: int | None = None
        """That, if the latest one showed a collapse."""

    def consider(self, score: Score, training_score: float | None, steps: int) -> str | None:
        """Take note of an evaluation. If it leads to a recovery, say what was done."""
        self.means.append(score.mean)
        self.errors.append(score.standard_error)
        self.training.append(score.mean if training_score is None else training_score)
        if score.mean == max(self.means):
            self.kept, self.kept_at = self._copy(), steps
        self.strikes = self.strikes + 1 if self._fallen() else 0
        self.fell_at = self.sound_at if self.strikes >= self._settings.patience else None
        if not self.strikes or (self._enabled and self.fell_at is not None):
            self.sound_at = steps
        if not (self._enabled and self.fell_at is not None):
            return None
        pieces = self.kept.split([tensor.numel() for tensor in self._live])
        for tensor, kept in zip(self._live, pieces, strict=True):
            tensor.copy_(kept.view(tensor.shape))
        learner = self._learner
        learner.rate_share = max(learner.rate_share * self._settings.rate_share, _LEAST_RATE_SHARE)
        learner.forget()
        self.strikes, self.count = 0, self.count + 1
        return (
            f"The score fell from {max(self.means):.4g} to {score.mean:.4g} and stayed down."
            f" Going back to the state of step {self.kept_at:,},"
            f" with {learner.rate_share:.0%} of the learning rate."
        )

    def _fallen(self) -> bool:
        """The drop must be beyond noise, and a real share of all that the run has gained.

        It is measured from the best pair of evaluations in a row, which luck inflates less than the
        best one. While training scores rise it is no collapse: the agent has stopped playing safe.
        """
        means, errors = self.means, self.errors
        if len(means) < 3:
            return False
        best = max(range(1, len(means)), key=lambda i: means[i - 1] + means[i])
        level = (means[best - 1] + means[best]) / 2
        # The best of n noisy values is lucky by up to sqrt(2 ln n) standard errors.
        luck = math.sqrt(2 * math.log(len(means))) * math.hypot(errors[best - 1], errors[best]) / 2
        share = self._settings.tolerance * (level - min(*means, *self.training))
        beyond = level - means[-1] > max(luck + 2 * errors[-1], share)
        return beyond and self.training[-1] <= max(self.training[best - 1 : best + 1])

    def _copy(self) -> torch.Tensor:
        return torch.cat([tensor.float().reshape(-1) for tensor in self._live])
