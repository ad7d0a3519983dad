"""What REINFORCE, A2C and PPO share: play a stretch, score its actions, follow the gradient."""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from speedrun.algos.learner import Learner, LearnerSettings
from speedrun.core.settings import setting
from speedrun.core.types import Array
from speedrun.envs.interface import Interface
from speedrun.memory.rollout import Rollout
from speedrun.memory.timeline import Timeline
from speedrun.nets.distributions import Family
from speedrun.nets.models import ActorCritic, Blueprint
from speedrun.ops import losses
from speedrun.ops.returns import generalized_advantages, standardize

_NUMBERS_AT_ONCE = 2**22  # bounds the memory of a pass over a whole rollout


class OnPolicySettings(LearnerSettings):
    fixed: ClassVar[tuple[str, ...]] = (*LearnerSettings.fixed, "policy", "rollout", "critic")

    policy: Family = setting("auto", "Distribution of actions; auto is categorical or Gaussian.")
    rollout: int = setting(32, "Steps of each environment between updates.", ge=1)
    gae_lambda: float = setting(0.95, "0 trusts the critic after one step, 1 never.", ge=0, le=1)
    normalize_advantages: bool = setting(True, "Standardise advantages over each rollout.")
    normalize_values: bool = setting(True, "The critic learns in units of the returns' spread.")
    value_weight: float = setting(0.5, "Weight of the critic's squared error.", ge=0)
    entropy_weight: float = setting(0.0, "Weight of the entropy bonus.", ge=0)

    def blueprint(self) -> Blueprint:
        return Blueprint(kind="actor-critic", network=self.network, policy=self.policy)


class Samples(NamedTuple):
    """Decisions to learn from, each [B, ...]."""

    action: Tensor
    log_prob: Tensor
    """Before this rollout's updates."""
    advantage: Tensor
    target: Tensor
    """For the critic, in its normalised units."""


class OnPolicy(Learner):
    saved = (*Learner.saved, "start")
    settings: OnPolicySettings
    model: ActorCritic

    def __init__(
        self, settings: OnPolicySettings, model: ActorCritic, interface: Interface, seed: int
    ) -> None:
        super().__init__(settings, model, interface, seed)
        self.timeline = Timeline(
            model, interface, settings.num_envs, settings.rollout + 2, "rollout"
        )
        self.start = 0
        """The tick where the rollout under way began."""
        self._at_once = max(1, _NUMBERS_AT_ONCE // int(np.prod(model.input.shape)))

    def policy_loss(self, log_prob: Tensor, samples: Samples) -> Tensor:
        return losses.policy_gradient(log_prob, samples.advantage)

    def minibatches(self, count: int) -> Iterable[Array]:
        """Which of `count` decisions each optimiser step uses."""
        return [np.arange(count)]

    def advantages(self, rollout: Rollout, value: Array) -> tuple[Array, Array]:
        """What weighs each action, and the critic's target: [T, N] each, from values [T + 1, N]."""
        s = self.settings
        advantage = generalized_advantages(
            rollout.reward, rollout.terminated, rollout.acted, value, s.gamma, s.gae_lambda
        )
        return advantage, advantage + value[:-1]

    def act(self, stacks: Tensor, done: float) -> Array:
        return self.model.sample(stacks, self.rng)

    def ready(self) -> bool:
        return self.timeline.ticks - self.start > self.settings.rollout

    def learn(self, done: float) -> dict[str, float]:
        rollout = Rollout(self.timeline, max(self.start, self.timeline.oldest))
        self.start = self.timeline.ticks - 1
        if not len(rollout.decisions):
            return {}
        samples = self._prepare(rollout)
        for chosen in self.minibatches(len(rollout.decisions)):
            index = self.timeline.tensor(chosen)
            batch = Samples(*(column.index_select(0, index) for column in samples))
            loss, parts = self.loss(rollout.stacks(rollout.decisions[chosen]), batch)
            total = self.descend(loss, done)
        return {"loss": total} | {name: part.item() for name, part in parts.items()}

    def loss(self, stacks: Tensor, samples: Samples) -> tuple[Tensor, dict[str, Tensor]]:
        """What to minimise, and figures to report."""
        output, value = self.model.forward(stacks)
        log_prob, entropy = self.model.distribution.judge(output, samples.action)
        loss, parts = self.policy_loss(log_prob, samples), {"entropy": entropy.mean()}
        if self.settings.entropy_weight:
            loss = loss - self.settings.entropy_weight * parts["entropy"]
        if value is not None:
            parts["value_loss"] = torch.nn.functional.mse_loss(value, samples.target)
            loss = loss + self.settings.value_weight * parts["value_loss"]
        return loss, parts

    @torch.no_grad()
    def _prepare(self, rollout: Rollout) -> Samples:
        """Values and log-probabilities are computed here, in a few large batches, and not while
        acting. That is cheaper, and they see the same normaliser as the updates that follow."""
        model, tensor = self.model, self.timeline.tensor
        decisions, states = rollout.decisions, rollout.states
        model.input.adapt(rollout.stacks(decisions[:: 1 + len(decisions) // self._at_once]))
        pieces = np.array_split(states, 1 + (len(states) - 1) // self._at_once)
        outputs, values = zip(*(model.forward(rollout.stacks(p)) for p in pieces), strict=True)
        value = np.zeros((len(rollout.acted) + 1, self.timeline.width))
        if model.critic is not None:
            value.flat[states] = model.critic.denormalize(torch.cat(values)).numpy(force=True)

        advantage, returns = (x[rollout.acted] for x in self.advantages(rollout, value))
        if self.settings.normalize_advantages:
            advantage = standardize(advantage)
        weight, target = tensor(advantage), tensor(returns)
        if model.critic is not None and self.settings.normalize_values:
            model.critic.adapt(target)
            if not self.settings.normalize_advantages:
                weight /= model.critic.scale
        if model.critic is not None:
            target = model.critic.normalize(target)
        action = tensor(rollout.action[rollout.acted])
        output = torch.cat(outputs)[tensor(np.searchsorted(states, decisions))]
        return Samples(action, model.distribution.judge(output, action)[0], weight, target)
