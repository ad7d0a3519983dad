"""Dense and convolutional layers, and the ways in which their weights start."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from speedrun.core.seeding import stream
from speedrun.nets.devices import send
from speedrun.nets.settings import Init


@contextlib.contextmanager
def seeded_torch(seed: int, name: str) -> Iterator[None]:
    """For making layers. The caller's own random stream is left alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(stream(seed, name).integers(2**62)))
        yield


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
        case "fan-in" | "torch":
            return weight.uniform_(-1, 1) / math.sqrt(inputs)


def _biases(outputs: int, inputs: int, init: Init) -> Tensor:
    """Glorot's and He's are zero. Ours are not, or a centred input would leave every unit at 0."""
    if init in ("orthogonal", "fan-in", "torch"):
        return torch.empty(outputs).uniform_(-1, 1) / math.sqrt(inputs)
    return torch.zeros(outputs)


class Dense(nn.Module):
    """A hidden layer, or with `output_gain` an output layer; a gain of 0 starts it at zero."""

    def __init__(
        self, inputs: int, outputs: int, init: Init, output_gain: float | None = None
    ) -> None:
        super().__init__()
        hidden, gain = output_gain is None, math.sqrt(2) if output_gain is None else output_gain
        weight = _weights(outputs, inputs, init, gain) if gain else torch.zeros(outputs, inputs)
        self.weight = nn.Parameter(weight)
        random_bias = hidden or (init == "torch" and gain > 0)
        self.bias = nn.Parameter(
            _biases(outputs, inputs, init) if random_bias else torch.zeros(outputs)
        )

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight, self.bias)


class NoisyDense(Dense):
    """With learned, factorised noise on its weights (Fortunato et al., 2018). There is none until a
    `Noise` draws some, so a saved agent plays with the mean weights."""

    noise: Tensor
    """For each input, and then for each output."""

    def __init__(
        self, inputs: int, outputs: int, init: Init, output_gain: float | None, size: float
    ) -> None:
        super().__init__(inputs, outputs, init, output_gain)
        self.weight_spread = nn.Parameter(torch.full((outputs, inputs), size / math.sqrt(inputs)))
        self.bias_spread = nn.Parameter(torch.full((outputs,), size / math.sqrt(inputs)))
        self.register_buffer("noise", torch.zeros(inputs + outputs), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        before, after = self.noise[: x.shape[1]], self.noise[x.shape[1] :]
        spread = functional.linear(x * before, self.weight_spread, self.bias_spread)
        return torch.addcmul(super().forward(x), spread, after)


def dense(inputs: int, outputs: int, init: Init, gain: float | None, noisy: float) -> Dense:
    if noisy:
        return NoisyDense(inputs, outputs, init, gain, noisy)
    return Dense(inputs, outputs, init, gain)


class Noise:
    """That of all the noisy layers in some networks."""

    def __init__(self, *networks: nn.Module) -> None:
        layers = (layer for network in networks for layer in network.modules())
        self._parts = [layer.noise for layer in layers if isinstance(layer, NoisyDense)]
        self._sizes = [len(part) for part in self._parts]

    def draw(self, rng: np.random.Generator) -> None:
        if self._parts:
            x = rng.standard_normal(sum(self._sizes), np.float32)
            drawn = send(np.sign(x) * np.sqrt(np.abs(x)), self._parts[0].device)
            for part, values in zip(self._parts, drawn.split(self._sizes), strict=True):
                part.copy_(values)


class Conv(nn.Module):
    """An unpadded convolution and ReLU, from [B, H, W, C] to [B, H', W', C']: channels last."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int, init: Init) -> None:
        super().__init__()
        weight = _weights(outputs, kernel * kernel * inputs, init, math.sqrt(2))
        self.weight = nn.Parameter(weight.reshape(outputs, kernel, kernel, inputs))
        bias = _biases(outputs, weight.shape[1], init) if init == "torch" else torch.zeros(outputs)
        self.bias = nn.Parameter(bias)
        self.stride = stride

    @torch.no_grad()
    def start_glorot(self, block: int) -> None:
        """`block` undoes the input's packing, which shrinks the kernel and so its fan-out."""
        outputs, kernel, _, inputs = self.weight.shape
        bound = math.sqrt(2 * 6 / (kernel**2 * (inputs + outputs * block**2)))
        self.weight.uniform_(-bound, bound)
        self.bias.fill_(0.1)

    def forward(self, x: Tensor) -> Tensor:
        x, weight = x.permute(0, 3, 1, 2), self.weight.permute(0, 3, 1, 2)
        return functional.conv2d(x, weight, self.bias, self.stride).relu_().permute(0, 2, 3, 1)
