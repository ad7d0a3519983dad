"""Policies: distributions over actions [B, size], given a network's outputs [B, outputs].

Sampling is in NumPy, since its result goes to an environment.
"""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from speedrun.core.errors import UserError
from speedrun.core.types import Array
from speedrun.envs.actions import Actions

Family = Literal["auto", "categorical", "logistic", "gaussian", "beta"]


class Distribution(nn.Module):
    outputs: int

    def sample(self, output: Tensor, rng: np.random.Generator) -> Array:
        raise NotImplementedError

    def best(self, output: Tensor) -> Tensor:
        """The action of a greedy agent."""
        raise NotImplementedError

    def judge(self, output: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """Log-probability and entropy, each [B], summed over the action's dimensions."""
        raise NotImplementedError

    def describe(self, output: Tensor) -> dict[str, Tensor]:
        """The parameters, by name, for `Agent.inspect`."""
        raise NotImplementedError


class Categorical(Distribution):
    """Independent choices. Shorter ones are padded to the longest with impossible options."""

    padding: Tensor | None

    def __init__(self, choices: tuple[int, ...]) -> None:
        super().__init__()
        self._shape = (len(choices), max(choices))
        self.outputs = math.prod(self._shape)
        impossible = torch.arange(max(choices)) >= torch.tensor(choices)[:, None]
        self.register_buffer("padding", -1e9 * impossible if impossible.any() else None, False)

    def logits(self, output: Tensor) -> Tensor:
        logits = output.reshape(-1, *self._shape)
        return logits if self.padding is None else logits + self.padding

    def sample(self, output: Tensor, rng: np.random.Generator) -> Array:
        logits = self.logits(output).numpy(force=True)
        return np.asarray((logits + rng.gumbel(size=logits.shape)).argmax(-1))

    def best(self, output: Tensor) -> Tensor:
        return self.logits(output).argmax(-1)

    def judge(self, output: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        log_p = self.logits(output).log_softmax(-1)
        return log_p.gather(-1, action[..., None]).sum((1, 2)), -(log_p.exp() * log_p).sum((1, 2))

    def describe(self, output: Tensor) -> dict[str, Tensor]:
        probabilities = self.logits(output).softmax(-1)
        return {"probabilities": probabilities[:, 0] if self._shape[0] == 1 else probabilities}


class Logistic(Categorical):
    """Two actions from one logit, whose sigmoid is the probability of the first."""

    def __init__(self) -> None:
        super().__init__((2,))
        self.outputs = 1

    def logits(self, output: Tensor) -> Tensor:
        return functional.pad(output, (0, 1))[:, None]


class Gaussian(Distribution):
    """The network gives the mean; the deviation is learned, but the same in every state."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.outputs = size
        self.log_std = nn.Parameter(torch.full((size,), -0.5))

    def sample(self, output: Tensor, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal(tuple(output.shape), np.float32)
        return np.asarray(
            output.numpy(force=True) + self._log_std().exp().numpy(force=True) * noise
        )

    def best(self, output: Tensor) -> Tensor:
        return output

    def judge(self, output: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        log_std = self._log_std()
        peak = -log_std.sum() - self.outputs * math.log(2 * math.pi) / 2
        distance = ((action - output) / log_std.exp()).square().sum(-1)
        return peak - distance / 2, (self.outputs / 2 - peak).expand(len(output))

    def describe(self, output: Tensor) -> dict[str, Tensor]:
        return {"mean": output, "std": self._log_std().exp().expand_as(output)}

    def _log_std(self) -> Tensor:
        return self.log_std.clamp(-7, 5)


class Squashed(Distribution):
    """The tanh of a Gaussian whose mean and deviation the network gives (Haarnoja et al., 2018)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.outputs = 2 * size

    def sample(self, output: Tensor, rng: np.random.Generator) -> Array:
        mean, log_std = (x.numpy(force=True) for x in self._shapes(output))
        return np.asarray(np.tanh(mean + np.exp(log_std) * rng.standard_normal(mean.shape, "f")))

    def best(self, output: Tensor) -> Tensor:
        return output[:, : self.outputs // 2].tanh()

    def transform(self, output: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Actions made from standard normal noise, and their log-probabilities, with gradients."""
        mean, log_std = self._shapes(output)
        x = torch.addcmul(mean, log_std.exp(), noise)
        # log(1 - tanh(x)^2) = 2 (log 2 - x - softplus(-2x)), which stays finite for large x.
        log_prob = 2 * (x + functional.softplus(-2 * x)) - log_std - noise.square() / 2
        return x.tanh(), log_prob.sum(1) - noise.shape[1] * math.log(4 * math.sqrt(2 * math.pi))

    def describe(self, output: Tensor) -> dict[str, Tensor]:
        mean, log_std = self._shapes(output)
        return {"mean": mean, "std": log_std.exp()}

    def _shapes(self, output: Tensor) -> tuple[Tensor, Tensor]:
        mean, raw = output.chunk(2, 1)
        return mean, 6 * (raw + 1).sigmoid() - 5


class Beta(Distribution):
    """Beta(1 + softplus, 1 + softplus) (Chou et al., 2017), stretched from [0, 1] to [-1, 1].

    Log-probability and entropy are those of the sample before it is stretched.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.outputs = 2 * size

    def sample(self, output: Tensor, rng: np.random.Generator) -> Array:
        alpha, beta = (x.numpy(force=True) for x in self._shapes(output))
        return (2 * rng.beta(alpha, beta) - 1).astype(np.float32)

    def best(self, output: Tensor) -> Tensor:
        alpha, beta = self._shapes(output)
        return (alpha - beta) / (alpha + beta)

    def judge(self, output: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        beta = torch.distributions.Beta(*self._shapes(output), validate_args=False)
        sample = ((action + 1) / 2).clamp(1e-6, 1 - 1e-6)
        return beta.log_prob(sample).sum(-1), beta.entropy().sum(-1)

    def describe(self, output: Tensor) -> dict[str, Tensor]:
        return dict(zip(("alpha", "beta"), self._shapes(output), strict=True))

    def _shapes(self, output: Tensor) -> tuple[Tensor, Tensor]:
        alpha, beta = (functional.softplus(output) + 1).chunk(2, -1)
        return alpha, beta


class Mixed(Distribution):
    """Choices and then real numbers, which are independent given the network's outputs."""

    def __init__(self, choices: tuple[int, ...], reals: Distribution) -> None:
        super().__init__()
        self.choices, self.reals, self._count = Categorical(choices), reals, len(choices)
        self.outputs = self.choices.outputs + reals.outputs

    def sample(self, output: Tensor, rng: np.random.Generator) -> Array:
        parts = [part.sample(x, rng) for part, x in self._split(output)]
        return np.concatenate(parts, 1, dtype=np.float32)

    def best(self, output: Tensor) -> Tensor:
        return torch.cat([part.best(x).float() for part, x in self._split(output)], 1)

    def judge(self, output: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        (_, logits), (_, rest) = self._split(output)
        log_prob, entropy = self.choices.judge(logits, action[:, : self._count].long())
        more_log_prob, more_entropy = self.reals.judge(rest, action[:, self._count :])
        return log_prob + more_log_prob, entropy + more_entropy

    def describe(self, output: Tensor) -> dict[str, Tensor]:
        return {k: x for part, own in self._split(output) for k, x in part.describe(own).items()}

    def _split(self, output: Tensor) -> list[tuple[Distribution, Tensor]]:
        edge = self.choices.outputs
        return [(self.choices, output[:, :edge]), (self.reals, output[:, edge:])]


def make_distribution(family: Family, actions: Actions) -> Distribution:
    reals: Distribution | None = None
    match family:
        case "auto" | "categorical" if not actions.reals:
            return Categorical(actions.choices)
        case "logistic" if actions.one_choice and actions.choices == (2,):
            return Logistic()
        case "auto" | "gaussian" if actions.reals:
            reals = Gaussian(actions.reals)
        case "beta" if actions.reals and actions.bounded:
            reals = Beta(actions.reals)
    if reals is not None:
        return Mixed(actions.choices, reals) if actions.choices else reals
    needs = {
        "categorical": "discrete actions",
        "logistic": "exactly two actions",
        "gaussian": "Box actions",
        "beta": "Box actions with finite bounds",
    }
    space = " ".join(str(actions.space).split())
    raise UserError(f"policy={family} needs {needs[family]}, and these are {space}.")
