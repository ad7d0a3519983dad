"""From a network's input to its features."""

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from speedrun.core.errors import UserError, one_line
from speedrun.core.machine import require_memory
from speedrun.envs.interface import Interface
from speedrun.envs.observations import Vectors
from speedrun.nets.inputs import ImageInput, Input, VectorInput
from speedrun.nets.layers import Conv, dense
from speedrun.nets.settings import Convolution, NetworkSettings

BYTES_PER_WEIGHT = 48
"""With its gradient, the optimiser's state, and the copies for targets, recovery and the agent."""

_CONVOLUTIONS: dict[str, tuple[Convolution, ...]] = {
    "nature": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),  # Mnih et al., 2015
    "small": ((16, 8, 4), (32, 4, 2)),  # Mnih et al., 2013
    "half": ((16, 4, 2), (32, 4, 2)),  # the small one, for frames of half the size
}
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "relu": torch.relu,
    "elu": functional.elu,
}


class Convolutions(nn.Module):
    """From a network's input to flat features [B, size]. With no layers, it only flattens."""

    def __init__(
        self, stage: Input, layers: Sequence[Convolution], settings: NetworkSettings
    ) -> None:
        super().__init__()
        self.layers, shape, block = nn.ModuleList(), stage.shape, stage.block
        for channels, kernel, stride in layers:
            count = shape[2] * channels * kernel**2
            require_memory(BYTES_PER_WEIGHT * count, "This network.convolutions", "lower it")
            self.layers.append(layer := Conv(shape[2], channels, kernel, stride, settings.init))
            if settings.convolution_init == "glorot-relu":
                layer.start_glorot(block)
            shape, block = (*((side - kernel) // stride + 1 for side in shape[:2]), channels), 1
            if min(shape) < 1:
                raise UserError(
                    "The image is too small for network.convolutions: see env.image.size."
                )
        self.size = math.prod(shape)

    def forward(self, x: Tensor) -> Tensor:
        # `forward` is called directly: on a small network, Module.__call__ is a tenth of the time.
        for layer in self.layers:
            x = layer.forward(x)
        return x.flatten(1)


class Perceptron(nn.Module):
    """The hidden dense layers. Gives float32 features, [B, size]."""

    def __init__(self, inputs: int, settings: NetworkSettings, noisy: float = 0) -> None:
        super().__init__()
        self.layers, self.norms, self.size = nn.ModuleList(), nn.ModuleList(), inputs
        count = sum(map(math.prod, itertools.pairwise((inputs, *settings.hidden))))
        require_memory(BYTES_PER_WEIGHT * count, "This network.hidden", "lower it")
        for width in settings.hidden:
            self.layers.append(dense(self.size, width, settings.init, None, noisy))
            self.norms.append(nn.LayerNorm(width) if settings.layer_norm else nn.Identity())
            self.size = width
        if settings.layer_norm and settings.hidden and 0 < settings.steady_inputs < inputs:
            next(self.layers.parameters()).data *= inputs / settings.steady_inputs
        self._activation = ACTIVATIONS[settings.activation]

    def forward(self, x: Tensor) -> Tensor:
        for layer, norm in zip(self.layers, self.norms, strict=True):
            x = self._activation(norm.forward(layer.forward(x).float()))
        return x.float()


class OwnEncoder(nn.Module):
    """The user's module. It is given images as [B, C, H, W], and vectors as [B, size]."""

    def __init__(self, stage: Input, given: Any) -> None:
        super().__init__()
        shape = (stage.shape[-1], *stage.shape[:-1])
        try:
            # Copied, since a run has several networks.
            self.own = copy.deepcopy(given if isinstance(given, nn.Module) else given(shape))
            if not isinstance(self.own, nn.Module):
                raise TypeError(f"it gave a {type(self.own).__name__}")
            with torch.no_grad():
                self.size = self.eval().forward(torch.zeros(2, *stage.shape)).shape[1]
        except Exception as error:
            raise UserError(
                f"network.encoder must be a torch.nn.Module, or make one when called with {shape},"
                f" that takes a batch of that shape: {one_line(error)}"
            ) from error

    def forward(self, x: Tensor) -> Tensor:
        features: Tensor = self.own(x.movedim(-1, 1).contiguous())
        return features.flatten(1)


def make_input(interface: Interface, settings: NetworkSettings) -> tuple[Input, list[Convolution]]:
    """The first stage of a network, and the convolutions that follow it."""
    observation, stack = interface.frame_shape, interface.stack
    chosen = () if settings.encoder else settings.convolutions
    if isinstance(interface.observations, Vectors):
        if chosen not in ("auto", ()):
            raise UserError("network.convolutions needs image observations, and these are vectors.")
        measured = np.tile(interface.observations.measured, interface.env.burst)
        return VectorInput(measured, stack, settings.normalize), []
    if chosen == "auto":
        layers = list(_CONVOLUTIONS["small" if min(observation[1:]) > 56 else "half"])
    else:
        layers = list(_CONVOLUTIONS[chosen] if isinstance(chosen, str) else chosen)
    block = 1
    if layers and layers[0][1] % layers[0][2] == 0:
        channels, kernel, block = layers[0]
        layers[0] = (channels, kernel // block, 1)
    return ImageInput(observation, stack, block, settings.normalize), layers
