"""A ring of recent ticks that stores each frame once. Rollouts and replay both read from it."""

import math

import numpy as np
import torch
from torch import Tensor

from speedrun.core.machine import require_memory
from speedrun.core.state import Stateful
from speedrun.core.types import Array, Step
from speedrun.envs.interface import Interface
from speedrun.nets.models import Model
from speedrun.nets.view import View


class Timeline(Stateful):
    """Tick t holds a Step and the actions that led to it, at row t % length.

    Where `acted` is set, a transition runs from tick t - 1 to tick t. Final observations are ticks
    like any other, so nothing more is needed to bootstrap at a time limit. Frames live on the
    model's device; the small columns, which only index arithmetic reads, stay in NumPy.
    """

    saved = ("ticks", "filled_frames", "action", "reward", "terminated", "acted", "age", "memory")

    def __init__(
        self, model: Model, interface: Interface, width: int, span: int, setting: str
    ) -> None:
        """Keeps at least `span` transitions of each of `width` environments, sized by `setting`."""
        self.width, self.length, self.ticks = width, span + interface.stack, 0
        shape, dtype, actions = model.input.frame_shape, model.input.frame_dtype, interface.actions
        each = math.prod(shape) * dtype.itemsize + actions.size * actions.dtype.itemsize + 14
        each += 4 * model.memory_size
        require_memory(self.length * width * each, f"This {setting}", "lower it")
        # Untouched pages cost nothing, so memory grows only as the ring fills. Frame 0 is blank.
        self._frames = torch.empty(
            1 + self.length * width, *shape, dtype=dtype, device=model.device
        )
        self._frames[0] = 0
        grid = (self.length, width)
        self.action = np.zeros((*grid, actions.size), actions.dtype)
        self.reward = np.zeros(grid, np.float64)
        self.terminated, self.acted = np.zeros(grid, bool), np.zeros(grid, bool)
        self.age = np.zeros(grid, np.int32)
        """Ticks since the episode began."""
        self.memory = torch.zeros(*grid, model.memory_size, device=model.device)
        """A recurrent network's state before it saw the tick."""
        self._back = np.arange(interface.stack)[::-1]
        self._blank_start = interface.env.padding == "zeros"

    @property
    def filled_frames(self) -> Tensor:
        return self._frames[: 1 + min(self.ticks, self.length) * self.width]

    @property
    def oldest(self) -> int:
        """The first tick whose whole stack is still here."""
        return 0 if self.ticks <= self.length else self.ticks - self.length + len(self._back) - 1

    def add(self, action: Array, step: Step, view: View) -> None:
        row = self.ticks % self.length
        self._frames[1 + row * self.width : 1 + (row + 1) * self.width] = view.stacks[:, -1]
        if view.memory is not None:
            self.memory[row] = view.memory
        self.action[row], self.reward[row] = action, step.reward
        self.terminated[row], self.acted[row] = step.terminated, step.acted
        self.age[row] = (self.age[row - 1] + 1) * ~step.first
        self.ticks += 1

    def stacks(self, tick: Array, env: Array) -> Tensor:
        """What the network saw at these places, each [B]: [B, stack, *frame_shape]."""
        age = self.age[tick % self.length, env][:, None]
        rows = (tick[:, None] - np.minimum(self._back, age)) % self.length
        index = 1 + rows * self.width + env[:, None]
        if self._blank_start:
            index *= self._back <= age
        frames = self._frames.index_select(0, self.tensor(index.ravel()))
        return frames.view(*index.shape, *frames.shape[1:])

    def view(self, tick: Array, env: Array) -> View:
        """Each place by itself, with the memory that the network had there."""
        return View(self.stacks(tick, env), self._memory_at(tick, env))

    def sequence(self, ticks: Array, envs: Array) -> View:
        """Ticks in a row, [T] or [T, N], of the environments [N]. Memory flows through them."""
        tick, env = np.broadcast_arrays(ticks.reshape(len(ticks), -1), envs)
        view = View(self.stacks(tick.ravel(), env.ravel()), self._memory_at(tick[0], envs))
        if view.memory is None:
            return view
        return view._replace(
            fresh=torch.from_numpy(self.age[tick % self.length, env] == 0).to(view.memory.device)
        )

    def _memory_at(self, tick: Array, env: Array) -> Tensor | None:
        return self.memory[tick % self.length, env] if self.memory.shape[-1] else None

    def tensor(self, array: Array) -> Tensor:
        """An array as a tensor beside the frames, with floats as float32."""
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        return torch.from_numpy(array).to(self._frames.device)
