"""Optimisers over one flat vector of weights, so that each step is a few large operations.

`torch.optim` is not used: its first optimiser imports the compiler stack, which takes longer than
learning CartPole does.
"""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from speedrun.core.errors import RunError
from speedrun.core.state import Stateful

OptimizerName = Literal["adam", "rmsprop-graves"]


def flatten_parameters(module: nn.Module) -> Tensor:
    """Make the module's parameters views of one vector, and return that vector."""
    flat = nn.utils.parameters_to_vector(module.parameters()).detach()
    nn.utils.vector_to_parameters(flat, module.parameters())
    return flat


class Optimizer(Stateful):
    def __init__(self, module: nn.Module, max_grad_norm: float = math.inf) -> None:
        self.weights = flatten_parameters(module)
        self._parameters = list(module.parameters())
        self._gradient = torch.zeros_like(self.weights)
        self._max_grad_norm = max_grad_norm

    def minimize(self, loss: Tensor, learning_rate: float) -> float:
        """Take one step down the gradient, and return the loss."""
        parts = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        gradient = torch.cat([part.reshape(-1) for part in parts], out=self._gradient)
        norm = math.sqrt(gradient.dot(gradient).item())
        if not math.isfinite(norm):  # before the step, so that ruined weights are never saved
            raise RunError(
                f"Learning diverged (the gradient is {norm}): try a lower learning_rate."
            )
        if norm > self._max_grad_norm:
            gradient *= self._max_grad_norm / norm
        self._step(gradient, learning_rate)
        return loss.item()

    def _step(self, gradient: Tensor, learning_rate: float) -> None:
        raise NotImplementedError


class Adam(Optimizer):
    """Kingma and Ba, 2015, on the fused kernel behind `torch.optim.Adam(fused=True)`."""

    saved = ("steps", "mean", "square")

    def __init__(
        self, module: nn.Module, max_grad_norm: float = math.inf, epsilon: float = 1e-8
    ) -> None:
        super().__init__(module, max_grad_norm)
        self.steps = self.weights.new_zeros(())
        self.mean, self.square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self._epsilon = epsilon

    def _step(self, gradient: Tensor, learning_rate: float) -> None:
        self.steps += 1
        torch._fused_adam_(
            [self.weights],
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

    n = 0.95 n + 0.05 g^2;  m = 0.95 m + 0.05 g;  d = 0.95 d - rate * g / sqrt(n - m^2 + 1e-4);  w += d
    """

    saved = ("square", "mean", "momentum")

    def __init__(self, module: nn.Module, max_grad_norm: float = math.inf) -> None:
        super().__init__(module, max_grad_norm)
        self.square, self.mean, self.momentum = (torch.zeros_like(self.weights) for _ in range(3))

    def _step(self, gradient: Tensor, learning_rate: float) -> None:
        vectors = (self.weights, gradient, self.square, self.mean, self.momentum)
        # Piece by piece, so that all the passes over a piece find it in the processor's cache.
        piece = 2**15 * torch.get_num_threads() if gradient.is_cpu else len(gradient)
        for w, g, n, m, d in zip(*(vector.split(piece) for vector in vectors), strict=True):
            n.mul_(0.95).addcmul_(g, g, value=0.05)
            m.lerp_(g, 0.05)
            inverse_deviation = torch.addcmul(n, m, m, value=-1).add_(1e-4).rsqrt_()
            w.add_(d.mul_(0.95).addcmul_(g, inverse_deviation, value=-learning_rate))
