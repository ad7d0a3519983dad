"""Optimisers over one flat vector of weights.

`torch.optim` is not used: its first optimiser imports the compiler stack, which takes longer than
learning CartPole does.
"""

import math
from typing import Literal

import torch
from torch import Tensor

from speedrun.core.errors import RunError
from speedrun.core.state import Stateful
from speedrun.nets.weights import Weights

OptimizerName = Literal["adam", "rmsprop-graves"]


class Optimizer(Stateful):
    def __init__(self, weights: Weights, max_grad_norm: float = math.inf) -> None:
        self._weights, self._max_grad_norm = weights, max_grad_norm
        self._gradient = torch.zeros_like(weights.vector)
        self._parts = weights.split(self._gradient)

    def minimize(self, loss: Tensor, learning_rate: float) -> float:
        """Take one step down the gradient, and return the loss."""
        parts = torch.autograd.grad(loss, self._weights.parameters, materialize_grads=True)
        torch._foreach_copy_(self._parts, parts)
        gradient = self._gradient
        norm = math.sqrt(gradient.dot(gradient).item())
        if not math.isfinite(norm):  # before the step, so that ruined weights are never saved
            raise RunError(
                f"Learning diverged (the gradient is {norm}): try a lower learning_rate."
            )
        if norm > self._max_grad_norm:
            gradient *= self._max_grad_norm / norm
        self._step(gradient, learning_rate)
        self._weights.publish()
        return loss.item()

    def _step(self, gradient: Tensor, learning_rate: float) -> None:
        raise NotImplementedError


class Adam(Optimizer):
    """Kingma and Ba, 2015, on the fused kernel behind `torch.optim.Adam(fused=True)`."""

    saved = ("steps", "mean", "square")

    def __init__(
        self, weights: Weights, max_grad_norm: float = math.inf, epsilon: float = 1e-8
    ) -> None:
        super().__init__(weights, max_grad_norm)
        self.steps = weights.vector.new_zeros(())
        self.mean, self.square = torch.zeros_like(weights.vector), torch.zeros_like(weights.vector)
        self._epsilon = epsilon

    def _step(self, gradient: Tensor, learning_rate: float) -> None:
        self.steps += 1
        torch._fused_adam_(
            [self._weights.vector],
            [gradient],
            [self.mean],
            [self.square],
            [],
            [self.steps],
            lr=learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=self._epsilon,
            amsgrad=False,
            maximize=False,
        )


class RMSpropGraves(Optimizer):
    """Centred RMSprop with momentum (Graves, 2013), with that paper's constants:

    n = 0.95 n + 0.05 g^2
    m = 0.95 m + 0.05 g
    d = 0.95 d - rate * g / sqrt(n - m^2 + 1e-4)
    w = w + d
    """

    saved = ("square", "mean", "momentum")

    def __init__(self, weights: Weights, max_grad_norm: float = math.inf) -> None:
        super().__init__(weights, max_grad_norm)
        self.square, self.mean, self.momentum = (torch.zeros_like(weights.vector) for _ in range(3))

    def _step(self, gradient: Tensor, learning_rate: float) -> None:
        vectors = (self._weights.vector, gradient, self.square, self.mean, self.momentum)
        # Piece by piece, so that all the passes over a piece find it in the processor's cache.
        piece = 2**17 * torch.get_num_threads() if gradient.is_cpu else len(gradient)
        for w, g, n, m, d in zip(*(vector.split(piece) for vector in vectors), strict=True):
            n.mul_(0.95).addcmul_(g, g, value=0.05)
            m.lerp_(g, 0.05)
            inverse_deviation = torch.addcmul(n, m, m, value=-1).add_(1e-4).rsqrt_()
            w.add_(d.mul_(0.95).addcmul_(g, inverse_deviation, value=-learning_rate))
