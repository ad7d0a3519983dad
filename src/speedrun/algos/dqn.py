"""Deep Q-learning (Mnih et al., 2015). Its variants are independent settings."""

import copy
import math
from typing import ClassVar

import torch
from torch import Tensor

from speedrun.algos.learner import Learner, LearnerSettings, numbers
from speedrun.core.seeding import stream
from speedrun.core.settings import setting
from speedrun.core.types import Array
from speedrun.envs.interface import Interface
from speedrun.explore.policies import ChoiceSettings, Explorer, ExploreSettings
from speedrun.memory import replay
from speedrun.memory.timeline import Timeline
from speedrun.nets.models import Blueprint, QNetwork
from speedrun.nets.view import View
from speedrun.nets.weights import Weights
from speedrun.ops import losses
from speedrun.ops.values import Dueling, q_target


class DQNSettings(LearnerSettings):
    fixed: ClassVar[tuple[str, ...]] = (*LearnerSettings.fixed, "capacity", "dueling", "warmup")

    batch_size: int = setting(64, "Transitions in each update.", ge=1, le=2**20)
    capacity: int = setting(100_000, "Steps that replay holds.", ge=1)
    replacement: bool = setting(True, "Whether a batch may hold a transition twice.")
    warmup: int = setting(1000, "Steps before learning starts.", ge=0)
    update_every: float = setting(8.0, "Steps for each update.", ge=0.001)
    target_update: float = setting(
        400.0,
        "From 1 up, steps between target copies; below 1, the share moved each update.",
        ge=0,
    )
    double: bool = setting(True, "The online network picks the action that the target values.")
    dueling: Dueling = setting("avg", "How value and advantages combine; none is a plain head.")
    n_step: int = setting(3, "Rewards summed before bootstrapping.", ge=1, le=1000)
    huber: float = setting(
        math.inf, "Error beyond which the loss is linear, not square.", gt=0, allow_inf_nan=True
    )
    loss_scale: float = setting(1.0, "Multiplies the loss.", gt=0)
    explore: ExploreSettings = ExploreSettings()
    test: ChoiceSettings = ChoiceSettings()

    def blueprint(self) -> Blueprint:
        return Blueprint(kind="q", network=self.network, dueling=self.dueling)

    def choice(self) -> ChoiceSettings:
        return self.test


class DQN(Learner):
    settings_type = DQNSettings
    off_policy = True
    saved = (*Learner.saved, "target", "target_weights", "explorer", "learned_to", "copied_at")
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
        span = max(4, math.ceil(settings.capacity / settings.num_envs))
        self.timeline = Timeline(model, interface, settings.num_envs, span, "capacity")
        self.explorer = Explorer(interface.actions.choices[0], stream(seed, "explore"))
        self.learned_to = float(settings.warmup)
        """Steps that have had their updates."""
        self.copied_at = 0

    def act(self, view: View, done: float) -> Array:
        def values() -> Array:
            return self.model.forward(view).numpy(force=True)

        how = self.settings.explore.at(self.steps, done)
        return self.explorer.choose(values, len(view.stacks), how, view.allowed is not None)[
            :, None
        ]

    def ready(self) -> bool:
        return self.steps >= self.learned_to + self.settings.update_every

    def learn(self, done: float) -> dict[str, float]:
        s = self.settings
        if self.fit_unit(self.largest_reward):
            self._copy_target()
        while self.ready():
            self.learned_to += s.update_every
            if self.updates % 256 == 0:
                self.model.adapt(self.timeline.view(*replay.draw(self.timeline, 255, self.rng)))
            places = replay.draw(self.timeline, s.batch_size, self.rng, s.replacement)
            loss, parts = self.loss(replay.transitions(self.timeline, *places, s.n_step, s.gamma))
            total = self.descend(loss, done)
            self._move_target()
        figures = {"loss": total} | numbers(parts)
        if s.explore.anneal != "none":
            figures[s.explore.anneal] = getattr(s.explore.at(self.steps, done), s.explore.anneal)
        return figures

    def largest_batch(self) -> tuple[str, int]:
        return "batch_size", self.settings.batch_size

    def forget(self) -> None:
        self._copy_target()

    def loss(self, batch: replay.Transitions) -> tuple[Tensor, dict[str, Tensor]]:
        """What to minimise, and figures to report."""
        with torch.no_grad():
            q_next = self.target.forward(batch.next_view)
            q_chooser = self.model.forward(batch.next_view) if self.settings.double else q_next
            target = q_target(batch.reward, batch.discount, q_next, q_chooser)
        q = self.model.forward(batch.view).gather(1, batch.action).squeeze(1)
        loss = losses.huber(q / self.model.unit, target / self.model.unit, self.settings.huber)
        return self.settings.loss_scale * loss, {"q_value": q}

    def _move_target(self) -> None:
        rule = self.settings.target_update
        if rule < 1:
            self.target_weights.vector.lerp_(self.weights.vector, rule)
            self.target_weights.publish()
        elif self.steps // int(rule) > self.copied_at // int(rule):
            self._copy_target()

    def _copy_target(self) -> None:
        self.target_weights.vector.copy_(self.weights.vector)
        self.target_weights.publish()
        self.copied_at = self.steps
