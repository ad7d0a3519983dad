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
from speedrun.nets.distributions import Family, make_distribution
from speedrun.nets.encoders import Convolutions, OwnEncoder, Perceptron, make_input
from speedrun.nets.inputs import ImageInput, VectorInput
from speedrun.nets.layers import Dense, seeded_torch
from speedrun.nets.normalize import ValueHead
from speedrun.nets.recurrent import LSTM
from speedrun.nets.settings import NetworkSettings
from speedrun.nets.view import View
from speedrun.ops.values import Dueling, dueling_values


class Blueprint(Settings):
    """Enough to build a model again, with the user's encoder if it has one."""

    kind: Literal["q", "actor-critic"]
    network: NetworkSettings
    dueling: Dueling = "none"
    policy: Family = "auto"
    critic: bool = True
    recurrent: bool = False

    def build(self, interface: Interface, seed: int = 0, encoder: Any = None) -> "Model":
        with seeded_torch(seed, "weights"):
            return (QNetwork if self.kind == "q" else ActorCritic)(self, interface, encoder).eval()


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
        self.hidden = Perceptron(self._encoded_size, network)
        self.lstm = LSTM(self.hidden.size, network.init != "torch") if plan.recurrent else None
        self.memory_size = 2 * self.hidden.size * plan.recurrent
        self.register_buffer("unit", torch.ones(()))
        self.register_buffer("has_unit", torch.zeros(()))

    @property
    def device(self) -> torch.device:
        return self.input.scale.device

    @property
    def value_layer(self) -> Dense:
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
        return self._above(self._encode(view), view)

    def best(self, view: View) -> Tensor:
        """The greedy actions, [B, Actions.size]."""
        raise NotImplementedError

    def describe(self, view: View) -> dict[str, Tensor]:
        """The figures behind each decision, by name."""
        raise NotImplementedError

    def _encode(self, view: View) -> Tensor:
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
    def __init__(self, plan: Blueprint, interface: Interface, encoder: Any) -> None:
        if not interface.actions.one_choice:
            raise UserError(
                f"DQN needs one Discrete action, and {interface.env.id} has"
                f" {interface.action_space['type']} actions: use --algo ppo."
            )
        super().__init__(plan, interface, encoder)
        self._dueling, network = plan.dueling, plan.network
        outputs = interface.actions.choices[0] + (plan.dueling != "none")
        self.head = Dense(
            self.hidden.size, outputs, network.init, 0 if network.zero_output else 0.1
        )

    @property
    def value_layer(self) -> Dense:
        return self.head

    def forward(self, view: View) -> Tensor:
        """An action that is not allowed has a value of minus infinity."""
        q = dueling_values(self.head.forward(self.features(view)), self._dueling) * self.unit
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
        self.distribution = make_distribution(plan.policy, interface.actions)
        size, outputs, network = self.hidden.size, self.distribution.outputs, plan.network
        self.head = Dense(size, outputs, network.init, 0 if network.zero_output else 0.01)
        self.critic = ValueHead(size, zero=network.init != "torch") if plan.critic else None
        separate = plan.critic and (network.share == "convolutions" or not interface.has_images)
        separate = separate and not plan.recurrent  # the critic needs the memory too
        self.critic_hidden = Perceptron(self._encoded_size, network) if separate else None

    @property
    def value_layer(self) -> Dense:
        assert self.critic is not None
        return self.critic.dense

    def forward(self, view: View) -> tuple[Tensor, Tensor | None]:
        """The policy's outputs, and the normalised value if there is a critic."""
        x = self._encode(view)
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
        return self.distribution.sample(self.policy(self.features(view), view), rng)

    def best(self, view: View) -> Tensor:
        return self.distribution.best(self.policy(self.features(view), view))

    def describe(self, view: View) -> dict[str, Tensor]:
        output, value = self.forward(view)
        figures = self.distribution.describe(output)
        if self.critic is not None and value is not None:
            figures["value"] = self.critic.denormalize(value) * self.unit
        return figures
