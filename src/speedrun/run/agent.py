"""A trained agent, which plays in anyone's plain Gymnasium loop."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import gymnasium
import numpy as np
import torch

from speedrun.core.errors import UserError, one_line
from speedrun.core.settings import Settings
from speedrun.core.types import Array
from speedrun.envs.interface import Interface
from speedrun.envs.source import names_code, register_atari
from speedrun.explore.policies import ChoiceSettings, choose
from speedrun.memory.history import History
from speedrun.nets.models import ActorCritic, Blueprint
from speedrun.nets.view import View
from speedrun.run.files import read_tensors, write_tensors
from speedrun.run.settings import EvalSettings

if TYPE_CHECKING:
    from speedrun.envs.images import Images


class AgentCard(Settings):
    """Everything in an agent file but its tensors."""

    algo: str
    interface: Interface
    blueprint: Blueprint
    choice: ChoiceSettings | None
    eval: EvalSettings
    steps: int = 0
    selection_score: float | None = None
    """Its mean on the seeds that pick the best agent. Being picked makes that optimistic."""


class Agent:
    """Owns all preprocessing, so it takes raw observations and gives valid actions.

    It always computes in float32 on the CPU, so it plays the same wherever it was trained.
    """

    def __init__(self, card: AgentCard) -> None:
        self.card = card
        self.model = card.blueprint.build(card.interface).requires_grad_(False)
        self.greedy = card.eval.greedy is not False
        """Whether it takes its best action, or samples."""
        self._rng = np.random.default_rng()
        self.reset()

    @classmethod
    def load(cls, path: Path) -> Self:
        tensors, document = read_tensors(path, "agent")
        try:
            agent = cls(AgentCard.model_validate(document))
            agent.model.load_state_dict(tensors)
        except (ValueError, KeyError, RuntimeError) as error:
            raise UserError(f"{path} is damaged: {one_line(error)}") from error
        return agent

    def save(self, path: Path) -> None:
        card = self.card.but(eval=self.card.eval.but(greedy=self.greedy))
        write_tensors(Path(path), "agent", self.model.state_dict(), card.model_dump())

    @property
    def env_id(self) -> str:
        env_id = self.card.interface.env.id
        if env_id not in gymnasium.registry and not names_code(env_id):
            register_atari()  # so that `gymnasium.make(agent.env_id)` works with no other import
        return env_id

    @property
    def env_kwargs(self) -> dict[str, Any]:
        """What to make the environment with. For Atari it turns the env's own frame skip off."""
        return dict(self.card.interface.make_kwargs)

    def reset(self, seed: int | None = None) -> None:
        """Call at the start of each episode. `seed` makes a sampling agent repeatable."""
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._history = History(self.model, self.card.interface)
        self._view: View | None = None
        self._frames_left = 0
        self._earlier: list[Array] = []
        """What counts of the observations since the last decision."""

    def act(self, observation: Any, info: dict[str, Any] | None = None) -> Any:
        """Call once for each `env.step`, with what the environment last returned."""
        interface = self.card.interface
        if self._frames_left:  # holding an action
            self._frames_left -= 1
            if self._frames_left < interface.screens_seen - 1:
                self._earlier.append(self._read(observation))
        else:
            first = np.array([self._view is None])
            self._view = self._history.push(self._frame(observation)[None], first)
            self._action = interface.actions.decode(self.decide(self._view, self._rng))
            self._frames_left = interface.hold(self._rng) - 1
        return interface.actions.one(self._action, 0)

    def inspect(self) -> dict[str, Any]:
        """The figures behind the latest decision: see docs/python.md."""
        if self._view is None:
            raise UserError("There is no decision to inspect yet: call act first.")
        figures = {name: x[0].numpy() for name, x in self.model.describe(self._view).items()}
        return {name: x.item() if x.ndim == 0 else x for name, x in figures.items()}

    def decide(self, view: View, rng: np.random.Generator) -> Array:
        """The network's actions for a batch of decisions."""
        with torch.inference_mode():
            if self.greedy:
                return self.model.best(view)
            if isinstance(self.model, ActorCritic):
                return self.model.sample(view, rng)
            assert self.card.choice is not None
            return choose(self.model.forward(view).numpy(), self.card.choice, rng)[:, None]

    def _frame(self, observation: Any) -> Array:
        """What a decision sees, made as `envs.atari` and `envs.simulator` make it in training."""
        interface = self.card.interface
        parts, self._earlier = [*self._earlier, self._read(observation)], []
        if interface.atari:
            return interface.atari_frame(parts)
        return np.concatenate(parts * (interface.env.burst // len(parts)))

    def _read(self, observation: Any) -> Array:
        interface = self.card.interface
        encode = interface.observations
        try:
            part = (
                cast("Images", encode).shade(observation)
                if interface.atari
                else encode(observation)
            )
        except (ValueError, TypeError, KeyError, IndexError) as error:
            raise UserError(f"This is not an observation of {self.env_id}: {error}") from error
        if part.dtype.kind == "f" and not np.isfinite(part).all():
            raise UserError("The observation holds NaN or infinity.")
        return part.copy()
