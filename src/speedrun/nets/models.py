"""Whole networks. A model is all that an agent needs in order to play."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from speedrun.core.errors import UserError
from speedrun.core.settings import Settings
from speedrun.core.types import Array
from speedrun.envs.interface import Interface
from speedrun.nets.distributions import Family, make_distribution
from speedrun.nets.encoders import Convolutions, Perceptron, make_input
from speedrun.nets.inputs import ImageInput
from speedrun.nets.layers import Dense, seeded_torch
from speedrun.nets.normalize import ValueHead
from speedrun.nets.recurrent import LSTM
from speedrun.nets.settings import NetworkSettings
from speedrun.nets.view import View
from speedrun.ops.values import Dueling, dueling_values


class Model(nn.Module):
    def __init__(
        self, interface: Interface, network: NetworkSettings, recurrent: bool = False
    ) -> None:
        super().__init__()
        self.input, convolutions = make_input(interface.frame_shape, interface.stack, network)
        self.convolutions = Convolutions(self.input, convolutions, network)
        self.hidden = Perceptron(self.convolutions.size, network)
        self.lstm = LSTM(self.hidden.size) if recurrent else None
        self.memory_size = 2 * self.hidden.size * recurrent

    @property
    def device(self) -> torch.device:
        return self.input.scale.device

    def place(self, device: str, precision: str) -> None:
        """Only the layers that take pixels gain from bfloat16, so the others never use it."""
        self.to(device)
        if isinstance(self.input, ImageInput):
            self.input.compute_dtype = getattr(torch, precision)
            self.convolutions.to(self.input.compute_dtype)
            for part in self.children():
                if isinstance(part, Perceptron):
                    part.layers[:1].to(self.input.compute_dtype)

    def features(self, view: View) -> Tensor:
        return self._above(self.convolutions.forward(self.input.forward(view.stacks)), view)

    def _above(self, x: Tensor, view: View) -> Tensor:
        """The features, from what the convolutions give."""
        x = self.hidden.forward(x)
        return x if self.lstm is None else self.lstm.forward(x, view)

    def best(self, view: View) -> Array:
        """The greedy actions, [B, Actions.size]."""
        raise NotImplementedError

    def describe(self, view: View) -> dict[str, Tensor]:
        """The figures behind each decision, by name."""
        raise NotImplementedError


class QNetwork(Model):
    def __init__(self, interface: Interface, network: NetworkSettings, dueling: Dueling) -> None:
        if len(interface.actions.choices) != 1:
            raise UserError(
                f"DQN needs one Discrete action, and {interface.env.id} has"
                f" {interface.action_space['type']} actions: use --algo ppo."
            )
        super().__init__(interface, network)
        self._dueling = dueling
        outputs = interface.actions.choices[0] + (dueling != "none")
        self.head = Dense(
            self.hidden.size, outputs, network.init, 0 if network.zero_output else 0.1
        )

    def forward(self, view: View) -> Tensor:
        return dueling_values(self.head.forward(self.features(view)), self._dueling)

    def best(self, view: View) -> Array:
        return self.forward(view).argmax(-1, keepdim=True).numpy(force=True)

    def describe(self, view: View) -> dict[str, Tensor]:
        q_values = self.forward(view)
        return {"value": q_values.amax(-1), "q_values": q_values}


class ActorCritic(Model):
    """On images the critic shares the actor's convolutions, which are most of the cost."""

    def __init__(
        self,
        interface: Interface,
        network: NetworkSettings,
        family: Family,
        critic: bool,
        recurrent: bool,
    ) -> None:
        super().__init__(interface, network, recurrent)
        self.distribution = make_distribution(family, interface.actions)
        size, outputs = self.hidden.size, self.distribution.outputs
        self.head = Dense(size, outputs, network.init, 0 if network.zero_output else 0.01)
        self.critic = ValueHead(size, zero=network.init != "torch") if critic else None
        separate = critic and (network.share == "convolutions" or not interface.has_images)
        separate = separate and not recurrent  # the critic needs the memory too
        self.critic_hidden = Perceptron(self.convolutions.size, network) if separate else None

    def forward(self, view: View) -> tuple[Tensor, Tensor | None]:
        """The policy's outputs, and the normalised value if there is a critic."""
        x = self.convolutions.forward(self.input.forward(view.stacks))
        features = self._above(x, view)
        output = self.head.forward(features)
        if self.critic is None:
            return output, None
        if self.critic_hidden is not None:
            features = self.critic_hidden.forward(x)
        return output, self.critic.forward(features)

    def sample(self, view: View, rng: np.random.Generator) -> Array:
        return self.distribution.sample(self._policy(view), rng)

    def best(self, view: View) -> Array:
        return self.distribution.best(self._policy(view)).numpy(force=True)

    def describe(self, view: View) -> dict[str, Tensor]:
        output, value = self.forward(view)
        figures = self.distribution.describe(output)
        if self.critic is not None and value is not None:
            figures["value"] = self.critic.denormalize(value)
        return figures

    def _policy(self, view: View) -> Tensor:
        return self.head.forward(self.features(view))


class Blueprint(Settings):
    """Enough to build a model again."""

    kind: Literal["q", "actor-critic"]
    network: NetworkSettings
    dueling: Dueling = "none"
    policy: Family = "auto"
    critic: bool = True
    recurrent: bool = False

    def build(self, interface: Interface, seed: int = 0) -> Model:
        with seeded_torch(seed, "weights"):
            if self.kind == "q":
                return QNetwork(interface, self.network, self.dueling)
            return ActorCritic(interface, self.network, self.policy, self.critic, self.recurrent)
