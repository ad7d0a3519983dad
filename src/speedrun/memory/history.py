"""The latest few frames of each environment: what a network sees when it acts."""

import torch
from torch import Tensor

from speedrun.core.types import Array
from speedrun.envs.interface import Interface
from speedrun.nets.models import Model
from speedrun.nets.view import View


class History:
    view: View
    """For the next decision."""

    def __init__(self, model: Model, interface: Interface) -> None:
        self._pack, self._device = model.input.pack, model.device
        self._depth, self._memory_size = interface.stack, model.memory_size
        self._blank_start = interface.env.padding == "zeros"
        self.stacks: Tensor | None = None
        self.remembered: Tensor | None = None

    def push(self, observation: Array, first: Array) -> View:
        """Add a frame to each row, starting afresh where `first`."""
        frame = self._pack(torch.from_numpy(observation.copy()).to(self._device))[:, None]
        if self._depth == 1:
            self.stacks = frame
        else:
            if self.stacks is None:
                self.stacks = frame.repeat_interleave(self._depth, 1)
            self.stacks = torch.cat([self.stacks[:, 1:], frame], 1)
            for row in first.nonzero()[0]:
                self.stacks[row, :-1] = 0 if self._blank_start else frame[row]
        memory = None
        if self._memory_size:
            if self.remembered is None:
                self.remembered = torch.zeros(len(first), self._memory_size, device=self._device)
            memory = self.remembered * torch.from_numpy(~first[:, None]).to(self._device)
        self.view = View(self.stacks, memory, remembered=self.remembered)
        return self.view
