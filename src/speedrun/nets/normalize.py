"""Running statistics, kept inside the network so that they are saved with the agent."""

import torch
from torch import Tensor, nn

from speedrun.nets.layers import Dense


class Moments(nn.Module):
    """Mean and variance of all the rows seen so far (Chan, Golub and LeVeque, 1979)."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.ones(shape))

    def update(self, rows: Tensor, least_weight: float = 0.0) -> None:
        """`least_weight` is the smallest share that the new rows get, so old ones can fade."""
        self.count += len(rows)
        weight = (len(rows) / self.count).clamp(min=least_weight)
        mean = rows.mean(0)
        variance, shift = (rows - mean).square_().mean(0), mean - self.mean
        self.variance.lerp_(variance, weight).add_(shift * weight * (1 - weight) * shift)
        self.mean.lerp_(mean, weight)

    def deviation(self, floor: float) -> Tensor:
        """At least `floor` times the mean's size, and 1 where only zeros were seen."""
        deviation = torch.maximum(self.variance.sqrt(), floor * self.mean.abs())
        return torch.where(deviation > 1e-18, deviation, 1.0)


class ValueHead(nn.Module):
    """Learns values in units of their own spread, so rewards of any size learn alike.

    When the statistics move, the weights move against them and predictions stay as they were:
    PopArt (van Hasselt et al., 2016).
    """

    def __init__(self, inputs: int, zero: bool = True) -> None:
        super().__init__()
        # Any other start would drown small rewards in the noise of bootstrapped values.
        self.dense = Dense(inputs, 1, "torch", output_gain=0 if zero else 1)
        self.moments = Moments(())

    @property
    def scale(self) -> Tensor:
        return self.moments.deviation(floor=0.25)

    def forward(self, features: Tensor) -> Tensor:
        """The normalised value, [B]."""
        return self.dense.forward(features).squeeze(-1)

    def normalize(self, value: Tensor) -> Tensor:
        return (value - self.moments.mean) / self.scale

    def denormalize(self, output: Tensor) -> Tensor:
        return output * self.scale + self.moments.mean

    @torch.no_grad()
    def adapt(self, returns: Tensor) -> None:
        first, scale, bias = self.moments.count == 0, self.scale, self.denormalize(self.dense.bias)
        self.moments.update(returns, least_weight=0.02)
        if not first:  # the first statistics are a better guess than the zero it started with
            self.dense.weight.mul_(scale / self.scale)
            self.dense.bias.copy_(self.normalize(bias))
