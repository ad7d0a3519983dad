"""The latest few frames of each environment: what a network sees when it acts."""

import torch
from torch import Tensor

from speedrun.core.types import Array
from speedrun.envs.interface import Interface
from speedrun.nets.models import Model


class History:
    def __init__(self, model: Model, interface: Interface) -> None:
        self._pack, self._device = model.input.pack, model.device
        self._depth = interface.stack
        self._blank_start = interface.env.padding == "zeros"
        self._stacks: Tensor | None = None

    def push(self, observation: Array, first: Array) -> Tensor:
        """Add a frame to each row, starting afresh where `first`. Stacks run oldest first."""
        frame = self._pack(torch.from_numpy(observation.copy()).to(self._device))[:, None]
        if self._depth == 1:
            return frame
        if self._stacks is None:
            self._stacks = frame.repeat_interleave(self._depth, 1)
        self._stacks = torch.cat([self._stacks[:, 1:], frame], 1)
        for row in first.nonzero()[0]:
            self._stacks[row, :-1] = 0 if self._blank_start else frame[row]
        return self._stacks
