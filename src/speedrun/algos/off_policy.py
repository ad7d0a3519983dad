"""What DQN and SAC share: a replay, and an update for every so many steps."""

import math
from typing import Any, ClassVar

from torch import Tensor

from speedrun.algos.learner import Learner, LearnerSettings, numbers
from speedrun.core.errors import UserError
from speedrun.core.settings import setting
from speedrun.core.types import Array, Step
from speedrun.envs.interface import Interface
from speedrun.memory import replay
from speedrun.memory.priorities import Priorities, PrioritySettings
from speedrun.memory.timeline import Timeline
from speedrun.nets.models import Model
from speedrun.nets.view import View


class OffPolicySettings(LearnerSettings):
    fixed: ClassVar[tuple[str, ...]] = (
        *LearnerSettings.fixed,
        "capacity",
        "warmup",
        "priority.power",
    )

    batch_size: int = setting(64, "Transitions in each update.", ge=1, le=2**20)
    capacity: int = setting(100_000, "Steps that replay holds.", ge=1)
    replacement: bool = setting(True, "Whether a uniform batch may hold a transition twice.")
    warmup: int = setting(1000, "Steps before learning starts.", ge=0)
    update_every: float = setting(8.0, "Steps for each update.", ge=0.001)
    n_step: int = setting(3, "Rewards summed before bootstrapping.", ge=1, le=1000)
    priority: PrioritySettings = PrioritySettings()


class OffPolicy(Learner):
    """Its `loss` takes `Transitions`. For priorities, the figures hold each one's "error"."""

    off_policy = True
    saved: tuple[str, ...] = (*Learner.saved, "learned_to")
    settings: OffPolicySettings

    def __init__(self, settings: Any, model: Model, interface: Interface, seed: int) -> None:
        super().__init__(settings, model, interface, seed)
        span = max(4, math.ceil(settings.capacity / settings.num_envs))
        self.timeline = Timeline(model, interface, settings.num_envs, span, "capacity")
        self.learned_to = float(settings.warmup)
        """Steps that have had their updates."""
        self.priorities = None
        if settings.priority.power:
            self.priorities = Priorities(settings.priority, self.timeline)
            self.saved = (*self.saved, "priorities")

    def observe(self, action: Array, step: Step, view: View) -> None:
        super().observe(action, step, view)
        if self.priorities:
            self.priorities.add()

    def ready(self) -> bool:
        return self.steps >= self.learned_to + self.settings.update_every

    def learn(self, done: float) -> dict[str, float]:
        s, timeline = self.settings, self.timeline
        if self.fit_unit(self.reward_size()):
            self.forget()
        while self.ready():
            self.learned_to += s.update_every
            if self.updates % 256 == 0:
                self.model.adapt(timeline.view(*replay.draw(timeline, 255, self.rng)))
            weight = None
            if self.priorities:
                tick, env, weights = self.priorities.draw(s.batch_size, self.rng, done)
                weight = timeline.tensor(weights)
            else:
                tick, env = replay.draw(timeline, s.batch_size, self.rng, s.replacement)
            self.draw_noise()
            figures = self.gradient(
                replay.transitions(timeline, tick, env, s.n_step, s.gamma, weight)
            )
            self.descend(done)
            if self.priorities:
                self.priorities.update(tick, env, _errors(figures))
            self.move_target()
        return numbers(figures)

    def largest_batch(self) -> tuple[str, int]:
        return "batch_size", self.settings.batch_size

    def reward_size(self) -> float:
        """What the unit of value is fitted to."""
        return self.largest_reward

    def draw_noise(self) -> None:
        """Fill in place whatever random numbers the next loss reads."""

    def move_target(self) -> None:
        """After each update."""
        raise NotImplementedError


def _errors(figures: dict[str, Tensor]) -> Array:
    if "error" not in figures:
        raise UserError('With priority.power, the loss must report each transition\'s "error".')
    return figures["error"].numpy(force=True)
