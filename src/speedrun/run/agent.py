"""A trained agent, which plays in anyone's plain Gymnasium loop."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import gymnasium
import numpy as np
import torch
from torch import Tensor

from speedrun.core.errors import UserError, one_line
from speedrun.core.settings import Settings
from speedrun.core.types import Array
from speedrun.envs.interface import Interface
from speedrun.envs.source import names_code, register_atari
from speedrun.explore.policies import ChoiceSettings, choose
from speedrun.memory.history import History
from speedrun.nets.models import ActorCritic, Blueprint
from speedrun.nets.recording import Recording
from speedrun.nets.view import View
from speedrun.run.files import Damaged, read_tensors, write_tensors
from speedrun.run.own import OwnCode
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
    origin: str = ""
    """Of a ready-trained agent: the command that made it, and its score."""


class Agent:
    """Owns all preprocessing, so it takes raw observations and gives valid actions.

    It always computes in float32 on the CPU, so it plays the same wherever it was trained.
    """

    def __init__(self, card: AgentCard, encoder: Any = None) -> None:
        self.card = card
        self.model = card.blueprint.build(card.interface, 0, encoder).requires_grad_(False)
        self._best = Recording(self.model.best, self.model.recordable)
        self.greedy = card.eval.greedy is not False
        """Whether it takes its best action, or samples."""
        self._rng, reader = np.random.default_rng(), card.interface.observations
        self._encode = cast("Images", reader).shade if card.interface.atari else reader
        self.reset()

    @classmethod
    def load(cls, path: Path, own: OwnCode) -> Self:
        card, tensors = read_agent(path)
        own.require_named(card.blueprint.model_dump(), ["network.encoder"])
        agent = cls(card, own.get("network.encoder"))
        try:
            agent.model.load_state_dict(tensors)
        except RuntimeError as error:
            raise UserError(f"{path} does not fit its network: {one_line(error)}") from error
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
        self._frames_left = 0
        self.seen: Array = np.zeros(0)
        """The newest observation of the latest decision, after preprocessing."""
        self._earlier: list[Array] = []
        """What counts of the observations since the last decision."""

    @property
    def steps_to_hold(self) -> int:
        """How many more calls of `act` will repeat the action, before the next decision."""
        return self._frames_left

    def act(self, observation: Any, info: dict[str, Any] | None = None, mask: Any = None) -> Any:
        """Call once for each `env.step`, with what the environment last returned.

        An action mask is taken from `info`. Pass one from `env.action_masks()` as `mask`.
        """
        interface = self.card.interface
        if self._frames_left:
            self._frames_left -= 1
            if self._frames_left < interface.screens_seen - 1:
                self._earlier.append(self._read(self._encode, observation))
        else:
            extra = self._read(interface.extra, observation)[None] if interface.extra else None
            allowed = self._allowed(info, mask)[None] if interface.masked else None
            first = np.array([self._history.view is None])
            self.seen = self._frame(observation)
            view = self._history.push(self.seen[None], first, extra, allowed)
            self._action = interface.actions.decode(self.decide(view, self._rng))
            self._frames_left = interface.hold(self._rng) - 1
        return interface.actions.one(self._action, 0)

    def inspect(self) -> dict[str, Any]:
        """The figures behind the latest decision: see docs/python.md."""
        if self._history.view is None:
            raise UserError("There is no decision to inspect yet: call act first.")
        view = self._history.view
        figures = {name: x[0].numpy() for name, x in self.model.describe(view).items()}
        return {name: x.item() if x.ndim == 0 else x for name, x in figures.items()}

    def decide(self, view: View, rng: np.random.Generator) -> Array:
        """The network's actions for a batch of decisions."""
        with torch.inference_mode():
            if self.greedy:
                return self._best(view).numpy()
            if isinstance(self.model, ActorCritic):
                return self.model.sample(view, rng)
            assert self.card.choice is not None
            return choose(self.model.forward(view).numpy(), self.card.choice, rng)[:, None]

    def _frame(self, observation: Any) -> Array:
        """What a decision sees, made as `envs.atari` and `envs.simulator` make it in training."""
        interface = self.card.interface
        parts, self._earlier = [*self._earlier, self._read(self._encode, observation)], []
        if interface.atari:
            return interface.atari_frame(parts)
        return np.concatenate(parts * (interface.env.burst // len(parts)))

    def _read(self, encode: Callable[[Any], Array], observation: Any) -> Array:
        try:
            part = encode(observation)
        except (ValueError, TypeError) as error:
            raise UserError(f"This is not an observation of {self.env_id}: {error}") from error
        if part.dtype.kind == "f" and not np.isfinite(part).all():
            raise UserError("The observation holds NaN or infinity.")
        return part.copy()

    def _allowed(self, info: dict[str, Any] | None, mask: Any) -> Array:
        mask = (info or {}).get("action_mask") if mask is None else mask
        if mask is None:
            raise UserError(
                "This agent needs the action mask: call act(observation, info), or if the"
                " environment has a method for it, act(observation, mask=env.action_masks())."
            )
        try:
            return self.card.interface.actions.allowed(mask)
        except ValueError as error:
            raise UserError(f"Cannot act: {error}.") from None


def read_agent(path: Path) -> tuple[AgentCard, dict[str, Tensor]]:
    tensors, document = read_tensors(path, "agent")
    try:
        return AgentCard.model_validate(document), tensors
    except ValueError as error:
        raise Damaged(f"{path} is damaged: {one_line(error)}") from error
