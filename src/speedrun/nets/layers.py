"""Layers whose weights stay float32 while they compute in the type of their input."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from speedrun.nets.settings import Init


def _weights(outputs: int, inputs: int, init: Init, gain: float) -> Tensor:
    """[outputs, inputs]. Only the orthogonal scheme uses `gain`: the others fix their own scale."""
    weight = torch.empty(outputs, inputs)
    match init:
        case "orthogonal":
            return nn.init.orthogonal_(weight, gain)
        case "glorot-normal":
            return nn.init.xavier_normal_(weight)
        case "glorot-uniform":
            return nn.init.xavier_uniform_(weight)
        case "he-normal":
            return nn.init.kaiming_normal_(weight)
        case "fan-in":
            return weight.uniform_(-1, 1) / math.sqrt(inputs)


class Dense(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, init: Init, gain: float = math.sqrt(2), zero: bool = False
    ) -> None:
        super().__init__()
        weight = torch.zeros(outputs, inputs) if zero else _weights(outputs, inputs, init, gain)
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        if x.dtype == torch.float32:
            return functional.linear(x, self.weight, self.bias)
        return functional.linear(x, self.weight.to(x.dtype), self.bias.to(x.dtype))


class Conv(nn.Module):
    """An unpadded convolution from [B, H, W, C] to [B, H', W', C'], channels last throughout."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int, init: Init) -> None:
        super().__init__()
        weight = _weights(outputs, kernel * kernel * inputs, init, math.sqrt(2))
        self.weight = nn.Parameter(weight.reshape(outputs, kernel, kernel, inputs))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.weight.to(x.dtype).permute(0, 3, 1, 2), self.bias.to(x.dtype)
        return functional.conv2d(x.permute(0, 3, 1, 2), weight, bias, self.stride).permute(
            0, 2, 3, 1
        )
