"""Ways to choose among action values, after keras-rl (Plappert, 2016)."""

from collections.abc import Callable
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from speedrun.core.settings import Settings, setting
from speedrun.core.state import Stateful
from speedrun.core.types import Array
from speedrun.ops.schedules import linear

Policy = Literal["greedy", "epsilon-greedy", "boltzmann", "max-boltzmann", "softmax"]


class ChoiceSettings(Settings):
    policy: Policy = setting("epsilon-greedy", "How an action is chosen from its values.")
    epsilon: float = setting(
        0.05, "Chance of a random (or for max-boltzmann, Boltzmann) action.", ge=0, le=1
    )
    temperature: float = setting(1.0, "Of the Boltzmann distribution.", gt=0)


class ExploreSettings(Settings):
    policy: Policy | Literal["boltzmann-gumbel"] = setting(
        "epsilon-greedy", "How an action is chosen from its values."
    )
    epsilon: float = setting(
        1.0, "Chance of a random (or for max-boltzmann, Boltzmann) action.", ge=0, le=1
    )
    temperature: float = setting(1.0, "Of the Boltzmann distribution.", gt=0)
    c: float = setting(1.0, "Size of the Boltzmann-Gumbel noise.", ge=0)
    anneal: Literal["none", "epsilon", "temperature", "c"] = setting(
        "epsilon", "The setting that moves in a straight line from its value to `final`."
    )
    final: float = setting(0.02, "Where annealing ends.", ge=0)
    fraction: float = setting(0.1, "Share of the run that annealing takes.", gt=0, le=1)
    steps: int = setting(0, "Steps that annealing takes; if not 0, it replaces `fraction`.", ge=0)
    delay: int = setting(0, "Steps before those `steps` begin.", ge=0)

    @model_validator(mode="after")
    def _final_is_in_range(self) -> Self:
        if self.anneal == "epsilon" and self.final > 1:
            raise ValueError("final is an epsilon, so it must be at most 1.")
        if self.anneal == "temperature" and self.final == 0:
            raise ValueError("final is a temperature, so it must be above 0.")
        return self

    def at(self, steps: int, done: float) -> Self:
        """These settings after `steps` steps, when the share `done` of the run is over."""
        if self.anneal == "none":
            return self
        share = (steps - self.delay) / self.steps if self.steps else done / self.fraction
        return self.but(**{self.anneal: linear(getattr(self, self.anneal), self.final, share)})


def boltzmann(q: Array, temperature: float) -> Array:
    """p proportional to exp(clip(q / temperature, -500, 500)), in float64."""
    weights = np.exp(np.clip(q.astype(np.float64) / temperature, -500, 500)) * (q > -np.inf)
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def sample(weights: Array, rng: np.random.Generator) -> Array:
    """An index for each row, in proportion to its weights."""
    total = weights.cumsum(-1, np.float64)
    return np.asarray((total[:, :-1] <= rng.random((len(total), 1)) * total[:, -1:]).sum(-1))


def choose(q: Array, how: ChoiceSettings | ExploreSettings, rng: np.random.Generator) -> Array:
    """Actions [B] from values [B, A], by any policy that keeps no state. An action whose value is
    minus infinity is never chosen."""
    allowed = q > -np.inf
    match how.policy:
        case "greedy":
            return np.asarray(q.argmax(-1))
        case "softmax":  # takes the outputs to be probabilities already
            return sample(np.maximum(q, 1e-300, dtype=np.float64) * allowed, rng)
        case "boltzmann":
            return sample(boltzmann(q, how.temperature), rng)
        case "max-boltzmann":
            return _mix(sample(boltzmann(q, how.temperature), rng), lambda: q, how.epsilon, rng)
    return _mix(sample(allowed, rng), lambda: q, how.epsilon, rng)


def _mix(
    other: Array, values: Callable[[], Array], epsilon: float, rng: np.random.Generator
) -> Array:
    """`other` with chance epsilon, and else the best action. Values are asked for if needed."""
    explores = rng.random(len(other)) < epsilon
    return other if explores.all() else np.where(explores, other, values().argmax(-1))


class Explorer(Stateful):
    """Adds Boltzmann-Gumbel exploration (Cesa-Bianchi et al., 2017), which counts its choices."""

    saved = ("rng", "counts")

    def __init__(self, actions: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.counts = np.ones(actions, np.int64)

    def choose(
        self, values: Callable[[], Array], rows: int, how: ExploreSettings, masked: bool = False
    ) -> Array:
        """`values` gives [rows, A], at the cost of a pass of the network."""
        if how.policy == "epsilon-greedy" and not masked:
            return _mix(
                self.rng.integers(len(self.counts), size=rows), values, how.epsilon, self.rng
            )
        q = values()
        if how.policy != "boltzmann-gumbel":
            return choose(q, how, self.rng)
        actions = (q + how.c * self.rng.gumbel(size=q.shape) / np.sqrt(self.counts)).argmax(-1)
        np.add.at(self.counts, actions, 1)
        return np.asarray(actions)
