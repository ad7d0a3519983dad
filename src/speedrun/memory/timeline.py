"""A ring of recent ticks that stores each frame once. Rollouts and replay both read from it."""

import math

import numpy as np
import torch
from torch import Tensor

from speedrun.core.machine import require_memory
from speedrun.core.state import Ring, Stateful
from speedrun.core.types import Array, Step
from speedrun.envs.interface import Interface
from speedrun.nets.devices import require_gpu_memory, send
from speedrun.nets.models import Model
from speedrun.nets.view import View


class Timeline(Stateful):
    """Tick t holds a Step and the actions that led to it, at row t % length.

    Where `acted` is set, a transition runs from tick t - 1 to tick t. Final observations are ticks
    like any other, so nothing more is needed to bootstrap at a time limit. Frames live on the
    model's device; the small columns, which only index arithmetic reads, stay in NumPy.
    """

    saved = ("ticks", "ring")

    def __init__(
        self, model: Model, interface: Interface, width: int, span: int, setting: str
    ) -> None:
        """Keeps at least `span` transitions of each of `width` environments, sized by `setting`."""
        self.width, self.length, self.ticks = width, span + interface.stack, 0
        shape, dtype, actions = model.input.frame_shape, model.input.frame_dtype, interface.actions
        beside = {
            "extra": (interface.extra.shape[0] if interface.extra else 0, torch.float32),
            "allowed": (actions.possible.size * interface.masked, torch.bool),
            "memory": (model.memory_size, torch.float32),
        }
        each = math.prod(shape) * dtype.itemsize + actions.size * actions.dtype.itemsize + 14
        each += sum(size * kind.itemsize for size, kind in beside.values())
        self.setting, self.nbytes = setting, self.length * width * each
        require_memory(self.nbytes, f"This {setting}", "lower it")
        require_gpu_memory(self.nbytes, model.device, setting)
        # Untouched pages cost nothing, so memory grows only as the ring fills. Frame 0 is blank.
        self._frames = torch.empty(
            1 + self.length * width, *shape, dtype=dtype, device=model.device
        )
        self._frames[0] = 0
        grid = (self.length, width)
        self._beside = {
            name: torch.empty(*grid, size, dtype=kind, device=model.device)
            for name, (size, kind) in beside.items()
            if size
        }
        """The other fields of a View that this network has."""
        self.action = np.zeros((*grid, actions.size), actions.dtype)
        self.reward = np.zeros(grid, np.float64)
        self.terminated, self.acted = np.zeros(grid, bool), np.zeros(grid, bool)
        self.age = np.zeros(grid, np.int32)
        """Ticks since the episode began."""
        self._back = np.arange(interface.stack)[::-1]
        self._blank_start = interface.env.padding == "zeros"

    @property
    def ring(self) -> Ring:
        names = ("action", "reward", "terminated", "acted", "age")
        columns = {name: torch.from_numpy(getattr(self, name)) for name in names}
        columns["frames"] = self._frames[1:].unflatten(0, (self.length, self.width))
        return Ring(columns | self._beside, self.length, self.ticks)

    @property
    def oldest(self) -> int:
        """The first tick whose whole stack is still here."""
        return 0 if self.ticks <= self.length else self.ticks - self.length + len(self._back) - 1

    def add(self, action: Array, step: Step, view: View) -> None:
        row = self.ticks % self.length
        self._frames[1 + row * self.width : 1 + (row + 1) * self.width] = view.stacks[:, -1]
        for name, column in self._beside.items():
            column[row] = getattr(view, name)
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
        beside = {name: column[tick % self.length, env] for name, column in self._beside.items()}
        return View(self.stacks(tick, env), **beside)

    def sequence(self, ticks: Array, envs: Array) -> View:
        """Ticks in a row, [T] or [T, N], of the environments [N]. Memory flows through them."""
        tick, env = np.broadcast_arrays(ticks.reshape(len(ticks), -1), envs)
        view = self.view(tick.ravel(), env.ravel())
        if view.memory is None:
            return view
        fresh = self.tensor(self.age[tick % self.length, env] == 0)
        return view._replace(memory=view.memory[: len(envs)], fresh=fresh)

    def tensor(self, array: Array) -> Tensor:
        """An array as a tensor beside the frames, with floats as float32."""
        return send(array, self._frames.device)
