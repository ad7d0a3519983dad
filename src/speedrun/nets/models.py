"""Whole networks. A model is all that an agent needs in order to play."""

import math
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from speedrun.core.errors import UserError
from speedrun.core.settings import Settings
from speedrun.core.types import Array
from speedrun.envs.interface import Interface
from speedrun.nets.distributions import Distribution, Family, Squashed, make_distribution
from speedrun.nets.encoders import Convolutions, OwnEncoder, Perceptron, make_input
from speedrun.nets.inputs import ImageInput, VectorInput
from speedrun.nets.layers import Dense, dense, seeded_torch
from speedrun.nets.normalize import ValueHead
from speedrun.nets.recording import Recording
from speedrun.nets.recurrent import LSTM
from speedrun.nets.settings import NetworkSettings
from speedrun.nets.twins import Twins
from speedrun.nets.view import View
from speedrun.ops.values import Dueling, dueling_values


class Blueprint(Settings):
    """Enough to build a model again, with the user's encoder if it has one."""

    kind: Literal["q", "actor-critic", "soft"]
    network: NetworkSettings
    dueling: Dueling = "none"
    policy: Family = "auto"
    critic: bool = True
    recurrent: bool = False
    noisy: float = 0
    atoms: int = 1
    support: tuple[float, float] = (0, 0)

    def build(self, interface: Interface, seed: int = 0, encoder: Any = None) -> Model:
        kinds = {"q": QNetwork, "actor-critic": ActorCritic, "soft": SoftActorCritic}
        with seeded_torch(seed, "weights"):
            return kinds[self.kind](self, interface, encoder).eval()


class Model(nn.Module):
    has_unit: Tensor
    unit: Tensor
    """The size of reward that the layer for values learns as 1."""

    def __init__(self, plan: Blueprint, interface: Interface, encoder: Any) -> None:
        super().__init__()
        network, extra = plan.network, interface.extra
        self.input, convolutions = make_input(interface, network)
        self.convolutions = (
            OwnEncoder(self.input, encoder)
            if network.encoder
            else Convolutions(self.input, convolutions, network)
        )
        self.extra = VectorInput(extra.measured, 1, network.normalize) if extra else None
        self._encoded_size = self.convolutions.size + (extra.shape[0] if extra else 0)
        self.hidden = Perceptron(self._encoded_size, network, plan.noisy)
        self.lstm = LSTM(self.hidden.size, network.init != "torch") if plan.recurrent else None
        self.memory_size = 2 * self.hidden.size * plan.recurrent
        self.recordable = not (plan.recurrent or network.encoder)
        """Whether its passes suit a `Recording`."""
        self.register_buffer("unit", torch.ones(()))
        self.register_buffer("has_unit", torch.zeros(()))

    @property
    def device(self) -> torch.device:
        return self.input.scale.device

    @property
    def value_layer(self) -> nn.Module | None:
        """The one whose weights scale the values, if any does."""
        raise NotImplementedError

    def place(self, device: str, precision: str) -> None:
        """Only the layers that take pixels gain from bfloat16, so the others never use it."""
        self.to(device)
        if isinstance(self.input, ImageInput):
            self.input.compute_dtype = getattr(torch, precision)
            self.convolutions.to(self.input.compute_dtype)
            for part in self.children():
                if isinstance(part, Perceptron):
                    part.layers[:1].to(self.input.compute_dtype)

    def adapt(self, view: View) -> None:
        """Update the normalisers."""
        self.input.adapt(view.stacks)
        if self.extra is not None and view.extra is not None:
            self.extra.adapt(view.extra)

    def features(self, view: View) -> Tensor:
        return self._above(self.encode(view), view)

    def best(self, view: View) -> Tensor:
        """The greedy actions, [B, Actions.size]."""
        raise NotImplementedError

    def describe(self, view: View) -> dict[str, Tensor]:
        """The figures behind each decision, by name."""
        raise NotImplementedError

    def encode(self, view: View) -> Tensor:
        x = self.convolutions.forward(self.input.forward(view.stacks))
        if view.extra is None or self.extra is None:
            return x
        return torch.cat([x, self.extra.forward(view.extra).to(x.dtype)], 1)

    def _above(self, encoded: Tensor, view: View) -> Tensor:
        x = self.hidden.forward(encoded)
        if view.memory is not None and self.lstm is not None:
            x = self.lstm.forward(x, view)
        return x if view.keep is None else x[view.keep]


class QNetwork(Model):
    support: Tensor
    """With several atoms, the values that they stand for, in units."""

    def __init__(self, plan: Blueprint, interface: Interface, encoder: Any) -> None:
        if not interface.actions.one_choice:
            raise UserError(
                f"DQN needs one Discrete action, and {interface.env.id} has"
                f" {interface.action_space['type']} actions: use --algo ppo."
            )
        super().__init__(plan, interface, encoder)
        self._dueling, self._atoms, network = plan.dueling, plan.atoms, plan.network
        outputs = plan.atoms * (interface.actions.choices[0] + (plan.dueling != "none"))
        gain = 0 if network.zero_output else 0.1
        self.head = dense(self.hidden.size, outputs, network.init, gain, plan.noisy)
        self.register_buffer("support", torch.linspace(*plan.support, plan.atoms), persistent=False)

    @property
    def value_layer(self) -> Dense | None:
        return self.head if self._atoms == 1 else None

    def forward(self, view: View) -> Tensor:
        """An action that is not allowed has a value of minus infinity."""
        if self._atoms > 1:
            return self.mean(self.log_chances(view).exp(), view)
        output = self.head.forward(self.features(view))
        return self._finish(dueling_values(output, self._dueling), view)

    def log_chances(self, view: View) -> Tensor:
        """Of each atom for each action, [B, A, atoms] (Bellemare et al., 2017)."""
        output = self.head.forward(self.features(view)).unflatten(1, (-1, self._atoms))
        return dueling_values(output, self._dueling).log_softmax(2)

    def mean(self, chances: Tensor, view: View) -> Tensor:
        return self._finish(chances @ self.support, view)

    def _finish(self, values: Tensor, view: View) -> Tensor:
        q = values * self.unit
        return q if view.allowed is None else torch.where(view.allowed, q, -math.inf)

    def best(self, view: View) -> Tensor:
        return self.forward(view).argmax(-1, keepdim=True)

    def describe(self, view: View) -> dict[str, Tensor]:
        q_values = self.forward(view)
        return {"value": q_values.amax(-1), "q_values": q_values}


class ActorCritic(Model):
    """On images the critic shares the actor's convolutions, which are most of the cost."""

    def __init__(self, plan: Blueprint, interface: Interface, encoder: Any) -> None:
        if interface.masked and plan.policy == "logistic":
            raise UserError("policy=logistic cannot obey action masks: use policy=categorical.")
        super().__init__(plan, interface, encoder)
        self.distribution = self._make_distribution(plan, interface)
        size, outputs, network = self.hidden.size, self.distribution.outputs, plan.network
        self.head = Dense(size, outputs, network.init, 0 if network.zero_output else 0.01)
        self.critic = ValueHead(size, zero=network.init != "torch") if plan.critic else None
        separate = plan.critic and (network.share == "convolutions" or not interface.has_images)
        separate = separate and not plan.recurrent  # the critic needs the memory too
        self.critic_hidden = Perceptron(self._encoded_size, network) if separate else None
        self._acting = Recording(self._outputs, self.recordable)

    @property
    def value_layer(self) -> nn.Module:
        assert self.critic is not None
        return self.critic.dense

    def forward(self, view: View) -> tuple[Tensor, Tensor | None]:
        """The policy's outputs, and the normalised value if there is a critic."""
        x = self.encode(view)
        features = self._above(x, view)
        output = self.policy(features, view)
        if self.critic is None:
            return output, None
        if self.critic_hidden is not None:
            features = self.critic_hidden.forward(x)
        return output, self.critic.forward(features)

    def policy(self, features: Tensor, view: View) -> Tensor:
        output = self.head.forward(features)
        if view.allowed is None:
            return output
        reals = output.shape[1] - view.allowed.shape[1]
        allowed = functional.pad(view.allowed, (0, reals), value=True) if reals else view.allowed
        return torch.where(allowed, output, -1e9)

    def sample(self, view: View, rng: np.random.Generator) -> Array:
        return self.distribution.sample(self._acting(view), rng)

    def best(self, view: View) -> Tensor:
        return self.distribution.best(self._outputs(view))

    def describe(self, view: View) -> dict[str, Tensor]:
        output, value = self.forward(view)
        figures = self.distribution.describe(output)
        if self.critic is not None and value is not None:
            figures["value"] = self.critic.denormalize(value) * self.unit
        return figures

    def _outputs(self, view: View) -> Tensor:
        return self.policy(self.features(view), view)

    def _make_distribution(self, plan: Blueprint, interface: Interface) -> Distribution:
        return make_distribution(plan.policy, interface.actions)


class SoftActorCritic(ActorCritic):
    """Its critics judge an action. Their weights come last, and so lie together in `Weights`."""

    distribution: Squashed

    def __init__(self, plan: Blueprint, interface: Interface, encoder: Any) -> None:
        if interface.actions.choices or not interface.actions.bounded:
            raise UserError(
                f"SAC needs Box actions with finite bounds, and {interface.env.id} has others:"
                " use --algo ppo."
            )
        super().__init__(plan, interface, encoder)
        self.warmth = nn.Parameter(torch.zeros(()))
        self.twins = Twins(self._encoded_size + interface.actions.size, plan.network)

    @property
    def value_layer(self) -> nn.Module:
        return self.twins.head

    def log_temperature(self) -> Tensor:
        """In units. The factor lets it move faster than the weights, at their learning rate."""
        return 3 * self.warmth + math.log(0.05)

    def propose(self, encoded: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Sampled actions and their log-probabilities."""
        return self.distribution.transform(self.head.forward(self.hidden.forward(encoded)), noise)

    def describe(self, view: View) -> dict[str, Tensor]:
        q = self.twins.forward(self.encode(view), self.best(view))
        return super().describe(view) | {"value": q.amin(0) * self.unit}

    def _make_distribution(self, plan: Blueprint, interface: Interface) -> Distribution:
        return Squashed(interface.actions.size)
