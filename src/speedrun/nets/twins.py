"""Two critics of an action (Fujimoto et al., 2018), computed as one batch."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from speedrun.nets.encoders import ACTIVATIONS
from speedrun.nets.layers import Dense
from speedrun.nets.settings import NetworkSettings


class Pair(nn.Module):
    """Two dense layers side by side: [2, B, inputs] to [2, B, outputs]."""

    def __init__(self, first: Dense, second: Dense) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.stack([first.weight.T, second.weight.T]).detach())
        self.bias = nn.Parameter(torch.stack([first.bias[None], second.bias[None]]).detach())

    def forward(self, x: Tensor, frozen: bool) -> Tensor:
        if frozen:
            return torch.baddbmm(self.bias.detach(), x, self.weight.detach())
        return torch.baddbmm(self.bias, x, self.weight)


class Twins(nn.Module):
    def __init__(self, inputs: int, settings: NetworkSettings) -> None:
        super().__init__()
        sizes, init = (inputs, *settings.hidden), settings.init
        self.layers = nn.ModuleList(
            Pair(Dense(*shape, init), Dense(*shape, init)) for shape in itertools.pairwise(sizes)
        )
        self.head = Pair(Dense(sizes[-1], 1, init, 0.01), Dense(sizes[-1], 1, init, 0.01))
        self._layer_norm, self._activation = settings.layer_norm, ACTIVATIONS[settings.activation]

    def forward(self, state: Tensor, action: Tensor, frozen: bool = False) -> Tensor:
        """Values, [2, B]. If `frozen`, a gradient reaches the arguments but not the weights."""
        x = torch.cat([state.float(), action], 1).expand(2, -1, -1)
        for layer in self.layers:
            x = layer.forward(x, frozen)
            x = self._activation(functional.layer_norm(x, x.shape[2:]) if self._layer_norm else x)
        return self.head.forward(x, frozen).squeeze(2)
