"""Deep Q-learning (Mnih et al., 2015). Its variants are independent settings, and all of them
together are Rainbow (Hessel et al., 2018)."""

import copy
import math
from typing import ClassVar, Self

import torch
from pydantic import model_validator
from torch import Tensor

from speedrun.algos.off_policy import OffPolicy, OffPolicySettings
from speedrun.core.seeding import stream
from speedrun.core.settings import Auto, setting
from speedrun.core.types import Array
from speedrun.envs.interface import Interface
from speedrun.explore.policies import ChoiceSettings, Explorer, ExploreSettings
from speedrun.memory.replay import Transitions
from speedrun.nets.layers import Noise
from speedrun.nets.models import Blueprint, QNetwork
from speedrun.nets.recording import Recording
from speedrun.nets.view import View
from speedrun.nets.weights import Weights
from speedrun.ops import losses
from speedrun.ops.values import Dueling, project, q_target


class DQNSettings(OffPolicySettings):
    fixed: ClassVar[tuple[str, ...]] = (
        *OffPolicySettings.fixed,
        *("dueling", "noisy", "atoms", "support"),
    )

    target_update: float = setting(
        400.0,
        "From 1 up, steps between target copies; below 1, the share moved each update.",
        ge=0,
    )
    double: bool = setting(True, "The online network picks the action that the target values.")
    dueling: Dueling = setting("avg", "How value and advantages combine; none is a plain head.")
    noisy: float = setting(
        0.0,
        "If not 0, dense layers learn noise to explore with, from this size (0.5 is usual).",
        ge=0,
    )
    atoms: int = setting(
        1, "Above 1, each value is a distribution on this many points (51 is usual).", ge=1, le=501
    )
    support: Auto | tuple[float, float] = setting(
        "auto",
        "The first and last of those, in largest rewards (raw without normalize_values); auto is"
        " 1 / (1 - gamma) each way, or 10 with clip_rewards.",
    )
    huber: float = setting(
        math.inf, "Error beyond which the loss is linear, not square.", gt=0, allow_inf_nan=True
    )
    loss_scale: float = setting(1.0, "Multiplies the loss.", gt=0)
    explore: ExploreSettings = ExploreSettings()
    test: ChoiceSettings = ChoiceSettings()

    @model_validator(mode="after")
    def _support_rises(self) -> Self:
        if self.support != "auto" and self.support[0] >= self.support[1]:
            raise ValueError("support must be [lowest, highest].")
        return self

    def blueprint(self) -> Blueprint:
        bound = 10.0 if self.clip_rewards else 1 / max(1 - self.gamma, 1e-3)
        support = (-bound, bound) if self.support == "auto" else self.support
        return Blueprint(
            kind="q",
            network=self.network,
            dueling=self.dueling,
            noisy=self.noisy,
            atoms=self.atoms,
            support=support if self.atoms > 1 else (0, 0),
        )

    def choice(self) -> ChoiceSettings:
        return self.test


class DQN(OffPolicy):
    settings_type = DQNSettings
    saved = (*OffPolicy.saved, "target", "target_weights", "explorer", "copied_at")
    settings: DQNSettings
    model: QNetwork

    def __init__(
        self, settings: DQNSettings, model: QNetwork, interface: Interface, seed: int
    ) -> None:
        super().__init__(settings, model, interface, seed)
        self.target = copy.deepcopy(model).requires_grad_(False)
        # Both networks see the same input, and give values in the same unit.
        self.target.input, self.target.extra, self.target.unit = (
            model.input,
            model.extra,
            model.unit,
        )
        self.target_weights = Weights(self.target)
        self.explorer = Explorer(interface.actions.choices[0], stream(seed, "explore"))
        self.copied_at = 0
        self._noise = Noise(model, self.target)
        self._values = Recording(model.forward, model.recordable)

    def act(self, view: View, done: float) -> Array:
        def values() -> Array:
            self.draw_noise()
            return self._values(view).numpy(force=True)

        how = self.settings.explore.at(self.steps, done)
        actions = self.explorer.choose(values, len(view.stacks), how, view.allowed is not None)
        return actions[:, None]

    def learn(self, done: float) -> dict[str, float]:
        figures, how = super().learn(done), self.settings.explore
        if how.anneal != "none":
            figures[how.anneal] = getattr(how.at(self.steps, done), how.anneal)
        return figures

    def loss(self, batch: Transitions) -> tuple[Tensor, dict[str, Tensor]]:
        """What to minimise, and figures to report."""
        each, q, error = (self._spread_loss if self.settings.atoms > 1 else self._mean_loss)(batch)
        figures = {"q_value": q} | ({"error": error} if self.priorities else {})
        return self.settings.loss_scale * batch.mean(each), figures

    def draw_noise(self) -> None:
        self._noise.draw(self.rng)

    def move_target(self) -> None:
        rule = self.settings.target_update
        if rule < 1:
            self.target_weights.vector.lerp_(self.weights.vector, rule)
            self.target_weights.publish()
        elif self.steps // int(rule) > self.copied_at // int(rule):
            self.forget()

    def forget(self) -> None:
        self.target_weights.vector.copy_(self.weights.vector)
        self.target_weights.publish()
        self.copied_at = self.steps

    def _mean_loss(self, batch: Transitions) -> tuple[Tensor, Tensor, Tensor]:
        """The loss, the value and the error of each transition."""
        with torch.no_grad():
            q_next = self.target.forward(batch.next_view)
            q_chooser = self.model.forward(batch.next_view) if self.settings.double else q_next
            target = q_target(batch.reward, batch.discount, q_next, q_chooser) / self.model.unit
        q = self.model.forward(batch.view).gather(1, batch.action).squeeze(1)
        predicted = q / self.model.unit
        each = losses.huber(predicted, target, self.settings.huber, "none")
        return each, q, (predicted.detach() - target).abs()

    def _spread_loss(self, batch: Transitions) -> tuple[Tensor, Tensor, Tensor]:
        """The same, with the KL divergence from the target's distribution as loss and error."""
        model, after = self.model, batch.next_view
        with torch.no_grad():
            chances = self.target.log_chances(after).exp()
            chooser = model.forward(after) if self.settings.double else model.mean(chances, after)
            returns = (batch.reward / model.unit)[:, None] + batch.discount[:, None] * model.support
            target = project(_of(chances, chooser.argmax(1, keepdim=True)), returns, model.support)
        log_chances = _of(model.log_chances(batch.view), batch.action)
        each = (torch.xlogy(target, target) - target * log_chances).sum(1)
        q = log_chances.detach().exp() @ model.support * model.unit
        return each, q, each.detach().clamp(min=0)


def _of(table: Tensor, action: Tensor) -> Tensor:
    """From [B, A, atoms] and [B, 1] to [B, atoms]."""
    return table.gather(1, action[..., None].expand(-1, 1, table.shape[2]))[:, 0]
