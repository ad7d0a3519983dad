"""Optimisers over one flat vector of weights.

`torch.optim` is not used: its first optimiser imports the compiler stack, which takes longer than
learning CartPole does.
"""

import math
from collections.abc import Iterator
from typing import Any, Literal

import torch
from torch import Tensor

from speedrun.core.errors import RunError
from speedrun.core.state import Stateful
from speedrun.nets.weights import Weights

OptimizerName = Literal["adam", "rmsprop", "rmsprop-graves"]


class Optimizer(Stateful):
    def __init__(
        self, weights: Weights, max_grad_norm: float = math.inf, clip_each: bool = False
    ) -> None:
        """With `clip_each`, `max_grad_norm` holds for each tensor, and not for all together."""
        self._weights, self._max_grad_norm, self._clip_each = weights, max_grad_norm, clip_each
        self.master = weights.vector
        """Where steps go. In A3C it is shared, and the network's weights are a copy of it."""
        self._gradient = torch.zeros_like(weights.vector)
        pairs = zip(weights.parameters, weights.split(self._gradient), strict=True)
        self._learned, self._parts = zip(
            *((p, g) for p, g in pairs if p.requires_grad), strict=True
        )

    def minimize(self, loss: Tensor, learning_rate: float) -> None:
        self.differentiate(loss)
        self.descend(learning_rate)

    def differentiate(self, loss: Tensor) -> None:
        parts = torch.autograd.grad(loss, self._learned, materialize_grads=True)
        torch._foreach_copy_(self._parts, parts)

    def descend(self, learning_rate: float) -> None:
        """Take one step down the gradient that `differentiate` has left."""
        norm = _norm(self._gradient)
        if not math.isfinite(norm):  # before the step, so that ruined weights are never saved
            raise RunError(
                f"Learning diverged (the gradient is {norm}): try a lower learning_rate."
            )
        if norm > self._max_grad_norm:
            for part in self._parts if self._clip_each else [self._gradient]:
                length = _norm(part) if self._clip_each else norm
                part *= self._max_grad_norm / max(length, self._max_grad_norm)
        self._step(self._gradient, learning_rate)
        self.pull()

    def pull(self) -> None:
        """Give the network the newest weights."""
        if self.master is not self._weights.vector:
            self._weights.vector.copy_(self.master)
        self._weights.publish()

    def _step(self, gradient: Tensor, learning_rate: float) -> None:
        raise NotImplementedError


class Adam(Optimizer):
    """Kingma and Ba, 2015, on the fused kernel behind `torch.optim.Adam(fused=True)`."""

    saved = ("steps", "mean", "square")

    def __init__(self, weights: Weights, *clipping: Any, epsilon: float = 1e-8) -> None:
        super().__init__(weights, *clipping)
        self.steps = weights.vector.new_zeros(())
        self.mean, self.square = torch.zeros_like(weights.vector), torch.zeros_like(weights.vector)
        self._epsilon = epsilon

    def _step(self, gradient: Tensor, learning_rate: float) -> None:
        self.steps += 1
        torch._fused_adam_(
            [self.master],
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


class RMSprop(Optimizer):
    """Tieleman and Hinton, 2012, with the constants of A3C. s starts at 1:

    s = 0.99 s + 0.01 g^2
    w = w - rate * g / sqrt(s + 0.1)
    """

    saved = ("square",)

    def __init__(self, weights: Weights, *clipping: Any) -> None:
        super().__init__(weights, *clipping)
        self.square = torch.full_like(weights.vector, 1 + 0.1)
        """s + 0.1, which unlike s never decays into the slow range of denormal numbers."""

    def _step(self, gradient: Tensor, learning_rate: float) -> None:
        for w, g, s in _pieces(self.master, gradient, self.square):
            s.lerp_(g.square().add_(0.1), 0.01)
            w.addcmul_(g, s.rsqrt(), value=-learning_rate)


class RMSpropGraves(Optimizer):
    """Centred RMSprop with momentum (Graves, 2013), with that paper's constants:

    n = 0.95 n + 0.05 g^2
    m = 0.95 m + 0.05 g
    d = 0.95 d - rate * g / sqrt(n - m^2 + 1e-4)
    w = w + d
    """

    saved = ("square", "mean", "momentum")

    def __init__(self, weights: Weights, *clipping: Any) -> None:
        super().__init__(weights, *clipping)
        self.square, self.mean, self.momentum = (torch.zeros_like(weights.vector) for _ in range(3))

    def _step(self, gradient: Tensor, learning_rate: float) -> None:
        for w, g, n, m, d in _pieces(self.master, gradient, self.square, self.mean, self.momentum):
            n.mul_(0.95).addcmul_(g, g, value=0.05)
            m.lerp_(g, 0.05)
            inverse_deviation = torch.addcmul(n, m, m, value=-1).add_(1e-4).rsqrt_()
            w.add_(d.mul_(0.95).addcmul_(g, inverse_deviation, value=-learning_rate))


def _norm(tensor: Tensor) -> float:
    return math.sqrt(tensor.view(-1).dot(tensor.view(-1)).item())


def _pieces(*vectors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """So that all the passes over a piece find it in the processor's cache."""
    size = 2**17 * torch.get_num_threads() if vectors[0].is_cpu else len(vectors[0])
    return zip(*(vector.split(size) for vector in vectors), strict=True)
