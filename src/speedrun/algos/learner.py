"""What the loop needs of a learner. A learner never steps an environment or writes a file."""

import math
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from speedrun.core.seeding import stream
from speedrun.core.settings import Settings, setting
from speedrun.core.state import Stateful
from speedrun.core.types import Array, Step
from speedrun.envs.interface import Interface
from speedrun.explore.policies import ChoiceSettings
from speedrun.memory.timeline import Timeline
from speedrun.nets.models import Blueprint, Model
from speedrun.nets.optimizers import Adam, Optimizer, OptimizerName, RMSpropGraves
from speedrun.nets.settings import NetworkSettings
from speedrun.nets.weights import Weights
from speedrun.ops.schedules import linear


class LearnerSettings(Settings):
    """Defaults are for vector observations. `run/defaults.toml` has those for other tasks."""

    fixed: ClassVar[tuple[str, ...]] = ("num_envs", "optimizer", "average", "network")
    """What shapes the saved state, so that `resume` cannot change it."""

    num_envs: int = setting(16, "Copies of the environment that step together.", ge=1, le=16384)
    gamma: float = setting(0.99, "Discount for each step.", ge=0, le=1)
    clip_rewards: bool = setting(False, "Learn from the sign of each reward. Scores stay raw.")
    learning_rate: float = setting(1e-3, "The optimiser's step size.", gt=0)
    final_rate_share: float = setting(
        1.0, "Share of learning_rate left at the end of the run; it falls linearly.", ge=0, le=1
    )
    optimizer: OptimizerName = setting("adam", "The optimiser.")
    adam_epsilon: float = setting(1e-8, "Added to Adam's denominator.", gt=0)
    max_grad_norm: float = setting(
        math.inf, "Longer gradients are scaled down to this length.", gt=0, allow_inf_nan=True
    )
    average: int = setting(
        0, "If not 0, the agent's weights are a running mean over about this many updates.", ge=0
    )
    network: NetworkSettings = NetworkSettings()

    def blueprint(self) -> Blueprint:
        raise NotImplementedError

    def choice(self) -> ChoiceSettings | None:
        """How the trained agent picks from action values when it is not greedy."""
        return None


class Learner(Stateful):
    settings_type: ClassVar[type[LearnerSettings]]
    off_policy: ClassVar[bool] = False
    """Whether it can learn while the environments are busy with its latest actions."""
    saved: ClassVar[tuple[str, ...]] = (
        "model",
        "weights",
        "agent_weights",
        "optimizer",
        "timeline",
        "rng",
        "steps",
        "updates",
        "rate_share",
    )

    timeline: Timeline
    whole_episodes: int | None = None
    """If set, each environment plays one episode, at most this long, then awaits `learn`."""

    def __init__(self, settings: Any, model: Model, interface: Interface, seed: int) -> None:
        self.settings: LearnerSettings = settings
        self.model = model
        self.weights = Weights(model)
        self.agent_weights = self.weights.vector
        """What the agent plays with: the learned weights, or their mean, which has less noise."""
        if settings.average:
            self.agent_weights = self.agent_weights.clone()
        self.rng = stream(seed, "learner")
        self.steps = self.updates = 0
        self.rate_share = 1.0
        """Of the learning rate, left after recoveries."""
        self.optimizer: Optimizer
        if settings.optimizer == "adam":
            self.optimizer = Adam(self.weights, settings.max_grad_norm, settings.adam_epsilon)
        else:
            self.optimizer = RMSpropGraves(self.weights, settings.max_grad_norm)

    def act(self, stacks: Tensor, done: float) -> Array:
        """Training actions, [num_envs, Actions.size]. `done` is the share of the run so far."""
        raise NotImplementedError

    def observe(self, action: Array, step: Step, stacks: Tensor) -> None:
        """Remember a tick: the Step, the actions that led to it, and the stacks that end in it."""
        reward = np.sign(step.reward) if self.settings.clip_rewards else step.reward
        self.timeline.add(action, step._replace(reward=reward + step.bonus), stacks[:, -1])
        self.steps += int(np.count_nonzero(step.acted))

    def ready(self) -> bool:
        """Whether `learn` has work to do."""
        raise NotImplementedError

    def learn(self, done: float) -> dict[str, float]:
        """Update the model, and return figures for the metrics."""
        raise NotImplementedError

    def forget(self) -> None:
        """The weights have been replaced by earlier ones."""

    def descend(self, loss: Tensor, done: float) -> float:
        """One optimiser step at the scheduled rate. Returns the loss."""
        self.updates += 1
        rate = self.settings.learning_rate * linear(1, self.settings.final_rate_share, done)
        value = self.optimizer.minimize(loss, rate * self.rate_share)
        if self.settings.average:
            self.agent_weights.lerp_(
                self.weights.vector, 1 / min(self.updates, self.settings.average)
            )
        return value
