"""What REINFORCE, A2C and PPO share: play a stretch, score its actions, follow the gradient."""

import math
from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from speedrun.algos.learner import Learner, LearnerSettings, numbers
from speedrun.core.errors import UserError
from speedrun.core.settings import setting
from speedrun.core.types import Array
from speedrun.envs.interface import Interface
from speedrun.explore.holding import Holding
from speedrun.memory.rollout import Rollout
from speedrun.memory.timeline import Timeline
from speedrun.nets.distributions import Family
from speedrun.nets.models import ActorCritic, Blueprint
from speedrun.nets.view import View
from speedrun.ops import losses
from speedrun.ops.returns import generalized_advantages, standardize

_CHECKED = 256  # decisions on which the effect of an update is measured
_NUMBERS_AT_ONCE = 2**21  # bounds the memory of a pass over a whole rollout


class OnPolicySettings(LearnerSettings):
    fixed: ClassVar[tuple[str, ...]] = (
        *LearnerSettings.fixed,
        "policy",
        "recurrent",
        "rollout",
        "critic",
        "hold",
    )

    policy: Family = setting("auto", "Distribution of actions; auto is categorical or Gaussian.")
    recurrent: bool = setting(False, "Put an LSTM after the dense layers.")
    sequence: int = setting(16, "Steps through which its gradient flows.", ge=1)
    rollout: int = setting(32, "Steps of each environment between updates.", ge=1)
    gae_lambda: float = setting(0.95, "0 trusts the critic after one step, 1 never.", ge=0, le=1)
    normalize_advantages: bool = setting(True, "Standardise advantages over each rollout.")
    least_spread: float = setting(
        0.0,
        "Standardising divides advantages by at least this share of the returns' recent scale, so"
        " that the noise of a calm rollout is not magnified. It needs `normalize_values`.",
        ge=0,
    )
    value_weight: float = setting(1.0, "Weight of the critic's loss, half its squared error.", ge=0)
    value_huber: float = setting(
        math.inf, "Error beyond which the critic's loss is linear.", gt=0, allow_inf_nan=True
    )
    max_kl: float = setting(
        0.05,
        "How far one rollout may move the policy, as a KL divergence.",
        gt=0,
        allow_inf_nan=True,
    )
    smoothness: NonNegativeFloat | tuple[NonNegativeFloat, ...] = setting(
        0.0, "Penalty on changes of a continuous action between steps: one weight, or one for each."
    )
    entropy_weight: float = setting(0.0, "Weight of the entropy bonus.", ge=0)
    hold: float = setting(
        1.0,
        "Until rewards say something, each environment holds its actions for 1 to this many steps.",
        ge=1,
    )

    def blueprint(self) -> Blueprint:
        return Blueprint(
            kind="actor-critic", network=self.network, policy=self.policy, recurrent=self.recurrent
        )


class Samples(NamedTuple):
    """Decisions to learn from, each [B, ...]."""

    action: Tensor
    log_prob: Tensor
    """Before this rollout's updates."""
    advantage: Tensor
    target: Tensor
    """For the critic, in its normalised units."""
    neighbours: Tensor
    """The greedy actions one step before and after, [B, 2, ...], before this rollout's updates."""

    def pick(self, index: Tensor) -> Samples:
        return Samples(*(column.index_select(0, index) for column in self))


class OnPolicy(Learner):
    saved: tuple[str, ...] = (*Learner.saved, "start", "learned_to")
    settings: OnPolicySettings
    model: ActorCritic

    def __init__(
        self, settings: OnPolicySettings, model: ActorCritic, interface: Interface, seed: int
    ) -> None:
        super().__init__(settings, model, interface, seed)
        span = 2 * settings.rollout + 2  # as many as half the ticks are resets
        self.timeline = Timeline(model, interface, settings.num_envs, span, "rollout")
        self.start = self.learned_to = 0
        """The tick and the step where the rollout under way began."""
        smoothness, size = (
            torch.tensor(settings.smoothness, device=model.device),
            interface.actions.size,
        )
        self._smoothness = smoothness if smoothness.any() else None
        if smoothness.any() and (interface.actions.choices or smoothness.numel() not in (1, size)):
            raise UserError(
                f"smoothness needs Box actions, and one weight or one for each of {size}."
            )
        self._at_once = max(1, _NUMBERS_AT_ONCE // int(np.prod(model.input.shape)))
        self.holding = None
        if settings.hold > 1 and not interface.masked:  # the last action may be allowed no longer
            self.holding = Holding(settings.hold, settings.num_envs)
            self.saved = (*self.saved, "holding")

    def policy_loss(self, log_prob: Tensor, samples: Samples) -> Tensor:
        return losses.policy_gradient(log_prob, samples.advantage)

    def minibatches(self, count: int, each: int = 1) -> Iterable[Array]:
        """Which of `count` items, of `each` decisions, each optimiser step uses."""
        return [np.arange(count)]

    def largest_batch(self) -> tuple[str, int]:
        return "rollout", self.settings.rollout * self.settings.num_envs

    def advantages(self, rollout: Rollout, value: Array) -> tuple[Array, Array]:
        """What weighs each action, and the critic's target: [T, N] each, from values [T + 1, N]."""
        s = self.settings
        advantage = generalized_advantages(
            rollout.reward, rollout.terminated, rollout.acted, value, s.gamma, s.gae_lambda
        )
        return advantage, advantage + value[:-1]

    def act(self, view: View, done: float) -> Array:
        actions, timeline = self.model.sample(view, self.rng), self.timeline
        if self.holding is None:
            return actions
        last = timeline.action[(timeline.ticks - 1) % timeline.length]
        return self.holding.apply(actions, last, self.rng)

    def ready(self) -> bool:
        return self.steps - self.learned_to >= self.settings.rollout * self.settings.num_envs

    def forget(self) -> None:
        self.start, self.learned_to = self.timeline.ticks - 1, self.steps

    def learn(self, done: float) -> dict[str, float]:
        rollout = Rollout(self.timeline, max(self.start, self.timeline.oldest))
        self.forget()
        if not len(rollout.decisions):  # its episodes were lost in a resume
            return {}
        if self.holding:
            self.holding.review(rollout.reward[rollout.acted], rollout.terminated, self.rng)
        samples, figures = self._prepare(rollout)
        before = self.weights.vector.clone()
        for count, (view, chosen) in enumerate(self._batches(rollout)):
            parts = self.gradient(view, samples.pick(self.timeline.tensor(chosen)))
            if count and float(parts.get("kl", 0)) > self.settings.max_kl:
                break
            self.descend(done)
        figures |= numbers(parts)
        view, chosen = self._checked(rollout)
        return figures | self._check(view, samples.pick(self.timeline.tensor(chosen)), before)

    def loss(self, view: View, samples: Samples) -> tuple[Tensor, dict[str, Tensor]]:
        """What to minimise, and figures to report."""
        s, (output, value) = self.settings, self.model.forward(view)
        log_prob, entropy = self.model.distribution.judge(output, samples.action)
        loss = self.policy_loss(log_prob, samples)
        parts = {
            "entropy": entropy.mean(),
            "kl": losses.approximate_kl(log_prob.detach() - samples.log_prob),
        }
        if s.entropy_weight:
            loss = loss - s.entropy_weight * parts["entropy"]
        if self._smoothness is not None:
            action = self.model.distribution.best(output)
            loss = loss + losses.roughness(action, samples.neighbours, self._smoothness)
        if value is not None:
            parts["value_loss"] = losses.huber(value, samples.target, s.value_huber)
            loss = loss + s.value_weight * parts["value_loss"]
        return loss, parts

    def _batches(self, rollout: Rollout) -> Iterator[tuple[View, Array]]:
        """Views, and which of the rollout's decisions their outputs belong to."""
        if self.settings.recurrent:
            length = self.settings.sequence
            firsts = rollout.stretches(length)
            for chosen in self.minibatches(len(firsts), length):
                yield rollout.sequences(firsts[chosen], length)
        else:
            for chosen in self.minibatches(len(rollout.decisions)):
                yield rollout.view(rollout.decisions[chosen]), chosen

    def _checked(self, rollout: Rollout) -> tuple[View, Array]:
        """A sample like those. Stored memories would hide a change in what is remembered."""
        if self.settings.recurrent:
            length = self.settings.sequence
            firsts = self.rng.permutation(rollout.stretches(length))
            return rollout.sequences(firsts[: 1 + _CHECKED // length], length)
        chosen = self.rng.permutation(len(rollout.decisions))[:_CHECKED]
        return rollout.view(rollout.decisions[chosen]), chosen

    @torch.no_grad()
    def _check(self, view: View, samples: Samples, before: Tensor) -> dict[str, float]:
        """Measure the whole update, and take part of it back if a step leapt far past `max_kl`."""
        for _ in range(8):
            features = self.model.features(view)
            log_prob, _ = self.model.distribution.judge(
                self.model.policy(features, view), samples.action
            )
            kl = losses.approximate_kl(log_prob - samples.log_prob).item()
            if kl <= 3 * self.settings.max_kl:
                break
            self.weights.vector.lerp_(before, 0.5)
            self.weights.publish()
        dead = features.amax(0) - features.amin(0) < 1e-6
        return {"kl": kl, "dead_units": dead.float().mean().item()}

    def _least_spread(self) -> float:
        critic, share = self.model.critic, self.settings.least_spread
        if not share or critic is None or critic.moments.count == 0:  # it has no scale yet
            return 0.0
        return share * float(critic.scale)

    @torch.no_grad()
    def _prepare(self, rollout: Rollout) -> tuple[Samples, dict[str, float]]:
        """Values and log-probabilities are computed here, in a few large batches, and not while
        acting. That is cheaper, and they see the same normaliser as the updates that follow."""
        model, tensor = self.model, self.timeline.tensor
        decisions, states = rollout.decisions, rollout.states
        model.adapt(rollout.view(decisions[:: 1 + len(decisions) // self._at_once]))
        pieces = np.split(states, range(self._at_once, len(states), self._at_once))
        outputs, values = zip(*(model.forward(rollout.view(p)) for p in pieces), strict=True)
        value = np.zeros((len(rollout.acted) + 1, self.timeline.width))
        if model.critic is not None:
            value.flat[states] = model.critic.denormalize(torch.cat(values)).numpy(force=True)

        advantage, returns = (x[rollout.acted] for x in self.advantages(rollout, value))
        figures = {}
        if model.critic is not None and returns.var() > 0:
            unexplained = (returns - value.flat[decisions]).var() / returns.var()
            figures["explained_variance"] = float(1 - unexplained)
        if self.settings.normalize_advantages:
            advantage = standardize(advantage, self._least_spread())
        weight, target = tensor(advantage), tensor(returns)
        if model.critic is not None and self.settings.normalize_values:
            model.critic.adapt(target)
            if not self.settings.normalize_advantages:
                weight /= model.critic.scale
        if model.critic is not None:
            target = model.critic.normalize(target)
        action = tensor(rollout.action[rollout.acted])
        output = torch.cat(outputs)
        log_prob, _ = model.distribution.judge(
            output[tensor(states.searchsorted(decisions))], action
        )
        neighbours = model.distribution.best(output)[
            tensor(states.searchsorted(rollout.neighbours()))
        ]
        return Samples(action, log_prob, weight, target, neighbours), figures
