"""Asynchronous advantage actor-critic (Mnih et al., 2016), with Iizuka's additions (2017).

This is the learner in one process. `run/crew.py` starts several on the same weights.
"""

from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from speedrun.algos.learner import Learner, LearnerSettings, numbers
from speedrun.core.errors import UserError
from speedrun.core.settings import Auto, Settings, setting
from speedrun.core.types import Array, Step
from speedrun.envs.interface import Interface
from speedrun.explore.nudges import NudgeSettings, nudge
from speedrun.explore.policies import sample
from speedrun.memory.highscores import LONGEST_HISTORY, Highscores, HighscoreSettings
from speedrun.memory.timeline import Timeline
from speedrun.nets.distributions import Family
from speedrun.nets.models import ActorCritic, Blueprint
from speedrun.nets.view import View
from speedrun.ops.returns import generalized_advantages


class LifeSettings(Settings):
    reward: float | Literal["game"] = setting("game", "Replaces the reward where a life is lost.")
    ratio: float = setting(
        1.0,
        "k: the return after a lost life counts k (1 - w + w after / before) times.",
        ge=0,
        le=1,
    )
    weight: float = setting(0.0, "w in that, where after and before are lives.", ge=0, le=1)


class A3CSettings(LearnerSettings):
    fixed: ClassVar[tuple[str, ...]] = (*LearnerSettings.fixed, "policy", "recurrent", "processes")

    processes: Auto | Annotated[int, Field(ge=1, le=256)] = setting(
        "auto", "The workers (`num_envs`) are dealt out to this many; auto is one for each core."
    )
    policy: Family = setting("auto", "Distribution of actions; auto is categorical or Gaussian.")
    recurrent: bool = setting(False, "Put an LSTM after the dense layers.")
    rollout: int = setting(5, "Most steps of a worker between updates.", ge=1, le=LONGEST_HISTORY)
    value_weight: float = setting(0.5, "Weight of the critic's loss, half its squared error.", ge=0)
    entropy_weight: float = setting(0.01, "Weight of the entropy bonus.", ge=0)
    stop_at_reward: bool = setting(False, "A positive reward ends a rollout early.")
    highscore: HighscoreSettings = HighscoreSettings()
    life: LifeSettings = LifeSettings()
    nudge: NudgeSettings = NudgeSettings()

    def blueprint(self) -> Blueprint:
        return Blueprint(
            kind="actor-critic", network=self.network, policy=self.policy, recurrent=self.recurrent
        )


class A3C(Learner):
    """It learns after it has acted, so the value that completes a return is already known."""

    settings_type = A3CSettings
    off_policy = asynchronous = True
    saved = (*Learner.saved, "highscores", "notes", "lives", "scoreless", "start", "due")
    settings: A3CSettings
    model: ActorCritic

    def __init__(
        self,
        settings: A3CSettings,
        model: ActorCritic,
        interface: Interface,
        seed: int,
        rows: range | None = None,
    ) -> None:
        super().__init__(settings, model, interface, seed, rows)
        if settings.nudge.change_actions and not interface.actions.one_choice:
            raise UserError("nudge.random, nudge.repeat and nudge.rise need one Discrete action.")
        width = len(self.rows)
        # Always room for the longest history, so that a resumed run can switch it on.
        self.timeline = Timeline(model, interface, width, LONGEST_HISTORY + 1, "num_envs")
        self.highscores = Highscores(settings.highscore, self.rows)
        self.notes = np.zeros((3, self.timeline.length, width))
        self._value, self._log_chance, self._carry = self.notes
        """For each tick: its value, the real chance of the next action, and the share of the
        return that passes back through it."""
        self.lives, self.scoreless = np.zeros((2, width), np.int64)
        self.start = 0
        self.due: list[tuple[int, int]] | None = None
        """Once a rollout has ended early: the rows with a high score, and their histories."""

    def act(self, view: View, done: float) -> Array:
        timeline, distribution = self.timeline, self.model.distribution
        now, (output, value) = (timeline.ticks - 1) % timeline.length, self.model.forward(view)
        assert value is not None
        self.latest_value = self._value[now] = (value * self.model.unit).numpy(force=True)
        if not self.settings.nudge.change_actions:
            action = distribution.sample(output, self.rng)
            log_chance, _ = distribution.judge(output, timeline.tensor(action))
            self._log_chance[now] = log_chance.numpy(force=True)
            return action
        policy = distribution.describe(output)["probabilities"].numpy(force=True)
        allowed = None if view.allowed is None else view.allowed.numpy()
        chances = nudge(
            policy, timeline.action[now, :, 0], self.scoreless, self.settings.nudge, allowed
        )
        action = sample(chances, self.rng)
        self._log_chance[now] = np.log(chances[np.arange(len(action)), action])
        return action[:, None]

    def training_reward(self, step: Step) -> Array:
        s, lives = self.settings, step.facts["lives"]
        died = step.acted & (lives < self.lives)
        self.scoreless = (self.scoreless + 1) * (step.acted & (step.reward == 0))
        reward = step.reward + step.bonus + self.bonus(step)
        if s.nudge.income:
            reward += s.nudge.income * (self.scoreless > s.nudge.after)
        if s.clip_rewards:
            reward = reward.clip(-1, 1)
        carry = self._carry[self.timeline.ticks % self.timeline.length]
        carry[:] = 1
        if died.any():
            left = lives[died] / self.lives[died]
            carry[died] = s.life.ratio * (1 - s.life.weight + s.life.weight * left)
            if s.life.reward != "game":
                reward[died] = s.life.reward
        self.lives[:] = lives
        found = self.highscores.add(step, died)
        self.events += found.values()
        if found or (s.stop_at_reward and step.reward.max() > 0):
            self.due = [(row, event["history"]) for row, event in found.items()]
        return np.asarray(reward)

    def largest_batch(self) -> tuple[str, int]:
        return "rollout", self.settings.rollout * self.settings.num_envs

    def ready(self) -> bool:
        return self.due is not None or self.timeline.ticks - self.start > self.settings.rollout

    def learn(self, done: float) -> dict[str, float]:
        """A row with a high score learns from its history, in place of its rollout."""
        now, histories = self.timeline.ticks - 1, dict(self.due or ())
        stretches = [(now - length, [row]) for row, length in histories.items()]
        if others := [row for row in range(self.timeline.width) if row not in histories]:
            stretches.append((self.start, others))
        self.start, self.due = now, None
        self.fit_unit(self.largest_reward)
        parts = [self.loss(np.arange(first, now + 1), np.array(rows)) for first, rows in stretches]
        self.optimizer.differentiate(loss := torch.stack([loss for loss, _ in parts]).sum())
        self.descend(done)
        if self.rows.start == 0 and (self.updates < 64 or self.updates % 64 == 0):
            rows = np.arange(self.timeline.width)
            self.model.adapt(self.timeline.view(np.full_like(rows, now), rows))
        return numbers({"loss": loss} | parts[-1][1])

    def loss(self, ticks: Array, rows: Array) -> tuple[Tensor, dict[str, Tensor]]:
        """Summed over the steps between these ticks:

            -min(1, pi / mu) (R - stored V) log pi - c entropy + w (R - V)^2 / 2

        where mu is the chance that the action really had: it corrects for nudges and old weights.
        """
        s, timeline, tensor = self.settings, self.timeline, self.timeline.tensor
        at = (ticks[:, None] % timeline.length, rows)
        before, after = (at[0][:-1], rows), (at[0][1:], rows)
        stored, acted = self._value[at], timeline.acted[after]
        discount = s.gamma * self._carry[after]
        advantage = generalized_advantages(
            timeline.reward[after], timeline.terminated[after], acted, stored, discount, 1.0
        )
        unit = self.model.unit.item()
        columns = np.stack(
            [advantage / unit, (advantage + stored[:-1]) / unit, self._log_chance[before], acted]
        )
        weight, target, log_chance, counts = tensor(columns.reshape(4, -1))
        output, value = self.model.forward(timeline.sequence(ticks[:-1], rows))
        assert value is not None
        action = tensor(timeline.action[after]).flatten(0, 1)
        log_prob, entropy = self.model.distribution.judge(output, action)
        correction = (log_prob.detach() - log_chance).clamp_(max=0).exp_()
        loss = s.value_weight / 2 * (value - target).square()
        loss = loss - correction * weight * log_prob - s.entropy_weight * entropy
        return torch.dot(loss, counts), {"entropy": entropy, "value": value.detach() * unit}
