"""Soft actor-critic with a learned temperature (Haarnoja et al., 2018), for costly steps.

The critics, the actor and the temperature have one loss and take one step together. Each term
reaches only its own weights, and only the critics' term reaches an encoder.
"""

import copy
import math

import numpy as np
import torch
from torch import Tensor

from speedrun.algos.off_policy import OffPolicy, OffPolicySettings
from speedrun.core.settings import setting
from speedrun.core.types import Array, Step
from speedrun.envs.interface import Interface
from speedrun.memory.replay import Transitions
from speedrun.nets.models import Blueprint, SoftActorCritic
from speedrun.nets.view import View
from speedrun.nets.weights import Weights


class SACSettings(OffPolicySettings):
    target_share: float = setting(
        0.02, "Share of the way to the critics that their targets move each update.", gt=0, le=1
    )
    target_entropy: float = setting(
        -1.0, "The entropy that the temperature steers to, for each dimension.", lt=0.69
    )

    def blueprint(self) -> Blueprint:
        return Blueprint(kind="soft", network=self.network, critic=False)


class SAC(OffPolicy):
    settings_type = SACSettings
    saved = (*OffPolicy.saved, "target_weights", "squares")
    settings: SACSettings
    model: SoftActorCritic

    def __init__(
        self, settings: SACSettings, model: SoftActorCritic, interface: Interface, seed: int
    ) -> None:
        super().__init__(settings, model, interface, seed)
        self.target = copy.deepcopy(model.twins).requires_grad_(False)
        self.target_weights = Weights(self.target)
        self._twins = self.weights.vector[-len(self.target_weights.vector) :]
        self.squares = 0.0
        """The sum of those of all rewards."""
        self._size = interface.actions.size
        self._noise = torch.zeros(2, settings.batch_size, self._size, device=model.device)

    def act(self, view: View, done: float) -> Array:
        if self.updates or self.model.has_unit.item():
            return self.model.sample(view, self.rng)
        return self.rng.uniform(-1, 1, (len(view.stacks), self._size)).astype(np.float32)

    def training_reward(self, step: Step) -> Array:
        reward = super().training_reward(step)
        self.squares += float(reward @ reward)
        return reward

    def reward_size(self) -> float:
        """A typical one. Beside a rare large reward, the steady small ones would be lost."""
        return math.sqrt(self.squares / self.steps)

    def loss(self, batch: Transitions) -> tuple[Tensor, dict[str, Tensor]]:
        """What to minimise, and figures to report."""
        model, log_temperature = self.model, self.model.log_temperature()
        temperature = log_temperature.detach().exp()
        with torch.no_grad():
            after = model.encode(batch.next_view)
            action, log_prob = model.propose(after, self._noise[0])
            value = self.target.forward(after, action).amin(0) - temperature * log_prob
            target = batch.reward / model.unit + batch.discount * value
        now = model.encode(batch.view)
        q = model.twins.forward(now, batch.action)
        error = q - target
        value_loss = batch.mean(error.square().sum(0)) / 2
        action, log_prob = model.propose(now.detach(), self._noise[1])
        worth = model.twins.forward(now.detach(), action, frozen=True).amin(0)
        entropy = -log_prob.detach().mean()
        loss = value_loss + (temperature * log_prob - worth).mean()
        loss = loss + log_temperature * (entropy - self.settings.target_entropy * self._size)
        figures = {"q_value": q.detach() * model.unit, "value_loss": value_loss}
        figures |= {"entropy": entropy, "temperature": temperature}
        return loss, figures | ({"error": error.detach().abs().mean(0)} if self.priorities else {})

    def draw_noise(self) -> None:
        noise = self.rng.standard_normal(tuple(self._noise.shape), np.float32)
        self._noise.copy_(self.timeline.tensor(noise))

    def move_target(self) -> None:
        self.target_weights.vector.lerp_(self._twins, self.settings.target_share)

    def forget(self) -> None:
        self.target_weights.vector.copy_(self._twins)
