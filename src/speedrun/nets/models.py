"""Whole networks. A model is all that an agent needs in order to play."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from speedrun.core.errors import UserError
from speedrun.core.seeding import stream
from speedrun.core.settings import Settings
from speedrun.core.types import Array
from speedrun.envs.interface import Interface
from speedrun.nets.distributions import Family, make_distribution
from speedrun.nets.encoders import Convolutions, Perceptron, make_input
from speedrun.nets.inputs import ImageInput
from speedrun.nets.layers import Dense
from speedrun.nets.normalize import ValueHead
from speedrun.nets.settings import NetworkSettings
from speedrun.ops.values import Dueling, dueling_values


class Model(nn.Module):
    """Takes stacks of stored frames, [B, stack, *input.frame_shape]."""

    def __init__(self, interface: Interface, network: NetworkSettings) -> None:
        super().__init__()
        self.input, convolutions = make_input(interface.frame_shape, interface.stack, network)
        self.convolutions = Convolutions(self.input, convolutions, network)
        self.hidden = Perceptron(self.convolutions.size, network)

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

    def features(self, stacks: Tensor) -> Tensor:
        return self.hidden.forward(self.convolutions.forward(self.input.forward(stacks)))

    def best(self, stacks: Tensor) -> Array:
        """The greedy actions, [B, Actions.size]."""
        raise NotImplementedError

    def describe(self, stacks: Tensor) -> dict[str, Tensor]:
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

    def forward(self, stacks: Tensor) -> Tensor:
        return dueling_values(self.head.forward(self.features(stacks)), self._dueling)

    def best(self, stacks: Tensor) -> Array:
        return self.forward(stacks).argmax(-1, keepdim=True).numpy(force=True)

    def describe(self, stacks: Tensor) -> dict[str, Tensor]:
        q_values = self.forward(stacks)
        return {"value": q_values.amax(-1), "q_values": q_values}


class ActorCritic(Model):
    """On images the critic shares the actor's convolutions, which are most of the cost."""

    def __init__(
        self, interface: Interface, network: NetworkSettings, family: Family, critic: bool
    ) -> None:
        super().__init__(interface, network)
        self.distribution = make_distribution(family, interface.actions)
        size, outputs = self.hidden.size, self.distribution.outputs
        self.head = Dense(size, outputs, network.init, 0 if network.zero_output else 0.01)
        self.critic = ValueHead(size, zero=network.init != "torch") if critic else None
        separate = critic and (network.share == "convolutions" or not interface.has_images)
        self.critic_hidden = Perceptron(self.convolutions.size, network) if separate else None

    def forward(self, stacks: Tensor) -> tuple[Tensor, Tensor | None]:
        """The policy's outputs, and the normalised value if there is a critic."""
        x = self.convolutions.forward(self.input.forward(stacks))
        features = self.hidden.forward(x)
        output = self.head.forward(features)
        if self.critic is None:
            return output, None
        if self.critic_hidden is not None:
            features = self.critic_hidden.forward(x)
        return output, self.critic.forward(features)

    def sample(self, stacks: Tensor, rng: np.random.Generator) -> Array:
        return self.distribution.sample(self._policy(stacks), rng)

    def best(self, stacks: Tensor) -> Array:
        return self.distribution.best(self._policy(stacks)).numpy(force=True)

    def describe(self, stacks: Tensor) -> dict[str, Tensor]:
        output, value = self.forward(stacks)
        figures = self.distribution.describe(output)
        if self.critic is not None and value is not None:
            figures["value"] = self.critic.denormalize(value)
        return figures

    def _policy(self, stacks: Tensor) -> Tensor:
        return self.head.forward(self.features(stacks))


class Blueprint(Settings):
    """Enough to build a model again."""

    kind: Literal["q", "actor-critic"]
    network: NetworkSettings
    dueling: Dueling = "none"
    policy: Family = "auto"
    critic: bool = True

    def build(self, interface: Interface, seed: int = 0) -> Model:
        with torch.random.fork_rng(devices=[]):  # the caller's own random stream is left alone
            torch.default_generator.manual_seed(int(stream(seed, "weights").integers(2**62)))
            if self.kind == "q":
                return QNetwork(interface, self.network, self.dueling)
            return ActorCritic(interface, self.network, self.policy, self.critic)
