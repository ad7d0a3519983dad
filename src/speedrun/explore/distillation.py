"""Random network distillation (Burda et al., 2019): what is hard to predict is new."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from speedrun.core.state import Stateful
from speedrun.core.types import Array, Step
from speedrun.nets.layers import Dense, seeded_torch
from speedrun.nets.normalize import Moments
from speedrun.nets.optimizers import Adam
from speedrun.nets.weights import Weights

_BATCH, _SIDE, _WIDTH, _FEATURES, _RATE = 64, 21, 128, 32, 1e-3


class Distillation(Stateful):
    """A predictor learns the outputs of a fixed random network on the observations seen so far."""

    saved = ("weights", "optimizer", "inputs", "errors", "waiting", "count")

    def __init__(self, shape: tuple[int, ...], seed: int) -> None:
        size = math.prod((shape[0], *(min(side, _SIDE) for side in shape[1:])))
        with seeded_torch(seed, "distillation"):
            self._target, self._predictor = _network(size).requires_grad_(False), _network(size)
        self.weights = Weights(self._predictor)
        self.optimizer = Adam(self.weights)
        self.inputs, self.errors = Moments((size,)), Moments(())
        self.waiting, self.count = torch.zeros(_BATCH, size), 0
        """The observations for the predictor's next update."""

    def __call__(self, step: Step) -> Array:
        """Each row's error, as a multiple of the recent mean error."""
        x = torch.from_numpy(step.observation.astype(np.float32))
        if x.ndim > 2:
            x = functional.adaptive_avg_pool2d(x, (min(x.shape[2], _SIDE), min(x.shape[3], _SIDE)))
        x = x.flatten(1)
        with torch.no_grad():
            novelty = self._error(x) / (self.errors.mean + 1e-12) * (self.errors.count > 0)
        for row in (step.acted | step.first).nonzero()[0]:
            self.waiting[self.count] = x[row]
            self.count = (self.count + 1) % _BATCH
            if self.count == 0:
                self._learn()
        return novelty.clamp(max=10).numpy()

    def _learn(self) -> None:
        self.inputs.update(self.waiting)
        with torch.enable_grad():
            error = self._error(self.waiting)
            self.optimizer.minimize(error.mean(), _RATE)
        self.errors.update(error.detach(), least_weight=0.02)

    def _error(self, x: Tensor) -> Tensor:
        x = ((x - self.inputs.mean) / self.inputs.deviation(floor=1e-2)).clamp(-5, 5)
        return torch.as_tensor((self._predictor(x) - self._target(x)).square().mean(1))


def _network(inputs: int) -> nn.Module:
    first, last = Dense(inputs, _WIDTH, "orthogonal"), Dense(_WIDTH, _FEATURES, "orthogonal", 1)
    return nn.Sequential(first, nn.ReLU(), last)
