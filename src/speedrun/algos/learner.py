"""What the loop needs of a learner. A learner never steps an environment or writes a file."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from speedrun.core.seeding import stream
from speedrun.core.settings import Settings, setting
from speedrun.core.state import Stateful
from speedrun.core.types import Array, Event, Step
from speedrun.envs.interface import Interface
from speedrun.explore.bonus import Bonus, BonusSettings
from speedrun.explore.policies import ChoiceSettings
from speedrun.memory.timeline import Timeline
from speedrun.nets.models import Blueprint, Model
from speedrun.nets.optimizers import Adam, Optimizer, OptimizerName, RMSprop, RMSpropGraves
from speedrun.nets.recording import Recording
from speedrun.nets.settings import NetworkSettings
from speedrun.nets.view import View
from speedrun.nets.weights import Weights
from speedrun.ops.schedules import linear

_WORTH_RECORDING = 200_000  # weights


class LearnerSettings(Settings):
    """Defaults are for vector observations. `run/defaults.toml` has those for other tasks."""

    fixed: ClassVar[tuple[str, ...]] = (
        "num_envs",
        "optimizer",
        "average",
        "normalize_values",
        "network",
        *(f"bonus.{name}" for name in ("kind", "size", "levels", "per_room")),
    )
    """What shapes the saved state, so that `resume` cannot change it."""

    num_envs: int = setting(16, "Copies of the environment that step together.", ge=1, le=16384)
    gamma: float = setting(0.99, "Discount for each step.", ge=0, le=1)
    clip_rewards: bool = setting(False, "Learn from the sign of each reward. Scores stay raw.")
    normalize_values: bool = setting(True, "Learn values in units that suit the rewards' size.")
    learning_rate: float = setting(1e-3, "The optimiser's step size.", gt=0)
    final_rate_share: float = setting(
        1.0, "Share of learning_rate left at the end of the run; it falls linearly.", ge=0, le=1
    )
    optimizer: OptimizerName = setting("adam", "The optimiser.")
    adam_epsilon: float = setting(1e-8, "Added to Adam's denominator.", gt=0)
    max_grad_norm: float = setting(
        math.inf, "Longer gradients are scaled down to this length.", gt=0, allow_inf_nan=True
    )
    clip_each: bool = setting(False, "That length holds for each tensor, not for all together.")
    average: int = setting(
        0, "If not 0, the agent's weights are a running mean over about this many updates.", ge=0
    )
    network: NetworkSettings = NetworkSettings()
    bonus: BonusSettings = BonusSettings()

    def blueprint(self) -> Blueprint:
        raise NotImplementedError

    def choice(self) -> ChoiceSettings | None:
        """How the trained agent picks from action values when it is not greedy."""
        return None


class Learner(Stateful):
    settings_type: ClassVar[type[LearnerSettings]]
    off_policy: ClassVar[bool] = False
    """Whether it can learn while the environments are busy with its latest actions."""
    asynchronous: ClassVar[bool] = False
    """Whether it runs in several processes, whose environments each explore by themselves."""
    saved: tuple[str, ...] = (
        "model",
        "weights",
        "agent_weights",
        "optimizer",
        "timeline",
        "bonus",
        "rng",
        "steps",
        "updates",
        "rate_share",
        "largest_reward",
    )

    recordable: ClassVar[bool] = True
    """Whether its loss suits a `Recording`."""

    timeline: Timeline
    loss: Callable[..., tuple[Tensor, dict[str, Tensor]]]
    whole_episodes: int | None = None
    """If set, each environment plays one episode, at most this long, then awaits `learn`."""

    def __init__(
        self,
        settings: Any,
        model: Model,
        interface: Interface,
        seed: int,
        rows: range | None = None,
    ) -> None:
        """`rows` are the run's environments that it has, if not all."""
        self.rows = range(settings.num_envs) if rows is None else rows
        self.settings: LearnerSettings = settings
        self.model = model
        self.weights = Weights(model)
        self.agent_weights = self.weights.vector
        """What the agent plays with: the learned weights, or their mean, which has less noise."""
        if settings.average:
            self.agent_weights = self.agent_weights.clone()
        self.rng = stream(seed, "learner" + "+" * self.rows.start)
        self.bonus = Bonus(settings.bonus, interface, self.rows, self.asynchronous, seed)
        self.events: list[Event] = []
        """For events.jsonl. The loop takes them away."""
        self.latest_value = np.zeros(len(self.rows))
        """Of each row's state, where acting computes it."""
        self.steps = self.updates = 0
        self.largest_reward = 0.0
        self.rate_share = 1.0
        """Of the learning rate, left after recoveries."""
        self.optimizer: Optimizer
        clipping = settings.max_grad_norm, settings.clip_each
        if settings.optimizer == "adam":
            self.optimizer = Adam(self.weights, *clipping, epsilon=settings.adam_epsilon)
        else:
            kind = RMSprop if settings.optimizer == "rmsprop" else RMSpropGraves
            self.optimizer = kind(self.weights, *clipping)
        # Others' code may read anything, and a recording would miss its changes. On a CPU, only
        # a small network gains.
        small = not interface.has_images and len(self.weights.vector) < _WORTH_RECORDING
        gains = model.device.type == "cuda" or (model.device.type == "cpu" and small)
        ours = type(self).__module__.startswith("speedrun.")
        self.gradient = Recording(
            self._differentiate, ours and gains and self.recordable and model.recordable
        )
        """Takes `loss`'s arguments, leaves its gradient for `descend`, and gives its figures."""

    def act(self, view: View, done: float) -> Array:
        """Training actions, [num_envs, Actions.size]. `done` is the share of the run so far."""
        raise NotImplementedError

    def observe(self, action: Array, step: Step, view: View) -> None:
        """Remember a tick: the Step, the actions that led to it, and the view that ends in it."""
        reward = self.training_reward(step)
        self.timeline.add(action, step._replace(reward=reward), view)
        if self.off_policy:
            self.largest_reward = max(self.largest_reward, float(np.abs(reward).max()))
        self.steps += int(np.count_nonzero(step.acted))

    def training_reward(self, step: Step) -> Array:
        reward = np.sign(step.reward) if self.settings.clip_rewards else step.reward
        return np.asarray(reward + step.bonus + self.bonus(step))

    def ready(self) -> bool:
        """Whether `learn` has work to do."""
        raise NotImplementedError

    def learn(self, done: float) -> dict[str, float]:
        """Update the model, and return figures for the metrics."""
        raise NotImplementedError

    def largest_batch(self) -> tuple[str, int]:
        """The setting that decides how many decisions an update holds at once, and that number."""
        raise NotImplementedError

    def fit_unit(self, largest: float) -> bool:
        """Make the model's unit of value the `largest` reward, if that is the first or is far above
        the unit. Predictions stay as they were, except the first time. True if it has changed."""
        model, optimizer = self.model, self.optimizer
        unit, first = model.unit.item(), not model.has_unit.item()
        far = 4 if model.value_layer else 1  # a distribution's support must hold every return
        if not self.settings.normalize_values or largest <= (0 if first else far * unit):
            return False
        model.unit.fill_(largest)
        model.has_unit.fill_(1)
        if not first and (layer := model.value_layer):
            optimizer.pull()
            for parameter in layer.parameters():
                parameter.data.mul_(unit / largest)
            optimizer.master.copy_(self.weights.vector)
            self.agent_weights.copy_(self.weights.vector)
        return True

    def forget(self) -> None:
        """The weights have been replaced by earlier ones."""

    def _differentiate(self, *batch: Any) -> dict[str, Tensor]:
        loss, figures = self.loss(*batch)
        self.optimizer.differentiate(loss)
        return {"loss": loss} | figures

    def descend(self, done: float) -> None:
        """One step down the latest gradient, at the scheduled rate."""
        rate = self.settings.learning_rate * linear(1, self.settings.final_rate_share, done)
        self.optimizer.descend(rate * self.rate_share)
        self.count_updates(1)

    def count_updates(self, count: int) -> None:
        self.updates += count
        if self.settings.average and count:
            share = count / min(self.updates, self.settings.average)
            self.agent_weights.lerp_(self.weights.vector, min(share, 1))


def numbers(figures: dict[str, Tensor]) -> dict[str, float]:
    """What a loss reports, for the metrics. A batch gives its mean."""
    return {name: torch.as_tensor(x).detach().float().mean().item() for name, x in figures.items()}
