"""The latest few frames of each environment: what a network sees when it acts."""

import torch
from torch import Tensor

from speedrun.core.types import Array
from speedrun.envs.interface import Interface
from speedrun.nets.devices import send
from speedrun.nets.models import Model
from speedrun.nets.view import View


class History:
    def __init__(self, model: Model, interface: Interface) -> None:
        self._pack, self._device = model.input.pack, model.device
        self._depth, self._memory_size = interface.stack, model.memory_size
        self._blank_start = interface.env.padding == "zeros"
        self.view: View | None = None
        """For the next decision."""

    def push(
        self,
        observation: Array,
        first: Array,
        extra: Array | None = None,
        allowed: Array | None = None,
    ) -> View:
        """Add a frame to each row, starting afresh where `first`."""
        before = self.view
        stacks = frame = self._pack(self._tensor(observation))[:, None]
        if self._depth > 1:
            older = frame.repeat_interleave(self._depth, 1) if before is None else before.stacks
            stacks = torch.cat([older[:, 1:], frame], 1)
            for row in first.nonzero()[0]:
                stacks[row, :-1] = 0 if self._blank_start else frame[row]
        memory = remembered = None
        if self._memory_size:
            remembered = None if before is None else before.remembered
            if remembered is None:
                remembered = torch.zeros(len(first), self._memory_size, device=self._device)
            memory = remembered * self._tensor(~first[:, None])
        more = (None if x is None else self._tensor(x) for x in (extra, allowed))
        self.view = View(stacks, *more, memory=memory, remembered=remembered)  # type: ignore[misc]
        return self.view

    def get_state(self) -> list[Array | None]:
        return [None if x is None else x.numpy(force=True) for x in self.view or ()]

    def set_state(self, state: list[Array | None]) -> None:
        self.view = View(*(None if x is None else self._tensor(x) for x in state))  # type: ignore[arg-type]

    def _tensor(self, array: Array) -> Tensor:
        return send(array.copy(), self._device)
