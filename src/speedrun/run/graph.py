"""A whole agent as one torch module, so that it can be exported: raw observation in, action out.

It does in tensors what `envs` does in NumPy. `run/export.py` checks one against the other.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from speedrun.core.types import Array
from speedrun.envs.actions import ActionPart
from speedrun.envs.observations import Vectors
from speedrun.envs.palette import colors
from speedrun.envs.spaces import Path, leaves
from speedrun.nets.view import View
from speedrun.run.agent import Agent


class Port(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any


def port_name(name: str, path: Path) -> str:
    return ".".join(map(str, (name, *path)))


class Graph(nn.Module):
    """One decision. Takes a tensor for each of `inputs`, and gives one for each of `outputs`."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.model, self._interface = model, interface = agent.model, agent.card.interface
        seen = (interface.screens_seen,) * (interface.screens_seen > 1)
        self.inputs = {
            port_name("observation", path): Port((*seen, *(leaf.shape or ())), leaf.dtype)
            for path, leaf in leaves(interface.space)
        }
        if interface.masked:
            self.inputs["action_mask"] = Port((sum(interface.actions.choices),), np.dtype(bool))
        self.states = {}
        if interface.stack > 1:
            self.states["stack"] = Port(
                (interface.stack, *interface.frame_shape), np.dtype(np.float32)
            )
        if model.memory_size:
            self.states["memory"] = Port((model.memory_size,), np.dtype(np.float32))
        if self.states:
            self.inputs |= {"first": Port((), np.dtype(bool))} | self.states
        self.outputs = [port_name("action", path) for path in interface.actions.parts]
        self.outputs += [f"next_{name}" for name in self.states]

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        interface, given = self._interface, dict(zip(self.inputs, tensors, strict=True))
        raw = {}
        for path, leaf in leaves(interface.space):
            shape = (interface.screens_seen, *(leaf.shape or ()))
            raw[path] = given[port_name("observation", path)].reshape(shape)
        stack, after = self._frame(raw)[None], {}
        if "stack" in given:
            padding = stack * (interface.env.padding == "repeat")
            older = torch.where(given["first"], padding, given["stack"][1:])
            stack = after["stack"] = torch.cat([older, stack])
        view = View(self.model.input.pack(stack)[None])
        if interface.extra:
            view = view._replace(extra=_flatten(interface.extra, raw)[-1:])
        if interface.masked:
            possible = interface.actions.possible.ravel()
            places = torch.tensor((possible.cumsum() - 1).tolist())
            view = view._replace(
                allowed=(given["action_mask"][places] & torch.tensor(possible))[None]
            )
        if "memory" in given:
            memory = torch.where(given["first"], 0.0, given["memory"])[None]
            view = view._replace(memory=memory, remembered=torch.zeros_like(memory))
        action, figures = self.model.best(view)[0], self.model.describe(view)
        if view.remembered is not None:
            after["memory"] = view.remembered[0]
        parts = zip(interface.actions.parts.values(), interface.actions.columns, strict=True)
        actions = [_decode(part, action[columns]) for part, columns in parts]
        return (*actions, *after.values(), *(x[0] for x in figures.values()))

    def _frame(self, raw: dict[Path, Tensor]) -> Tensor:
        interface, reader = self._interface, self._interface.observations
        if isinstance(reader, Vectors):
            return _flatten(reader, raw).flatten()
        from speedrun.envs.images import BRIGHTER_SHARE

        channels = []
        for path, images in getattr(reader, "parts", {(): reader}).items():
            screens = _shade(images, raw[path])
            if interface.screens_seen > interface.env.burst:
                low, high = screens.amin(0, keepdim=True), screens.amax(0, keepdim=True)
                share = BRIGHTER_SHARE[interface.env.atari.blend] / 256
                screens = low + ((high - low) * share).floor()
            channels.append(_shrink(images, screens))
        return torch.cat(channels, 1).flatten(0, 1)


def _flatten(reader: Vectors, raw: dict[Path, Tensor]) -> Tensor:
    """[observations, size]"""
    columns = []
    for (path, leaf), bits in zip(reader.parts, reader.bits, strict=True):
        x = raw[path].reshape(len(raw[path]), -1)
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            counts = np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec)
            options = [
                np.arange(n) + start for n, start in zip(counts, np.ravel(leaf.start), strict=True)
            ]
            owner = torch.tensor(np.repeat(np.arange(len(counts)), counts))
            x = x.long()[:, owner] == torch.tensor(np.concatenate(options).astype(np.int64))
        columns.append(x.float())
        columns += [(x.float() / 2**bit).floor().remainder(2) for bit in range(bits)]
    return torch.cat(columns, 1)


def _shade(images: Any, raw: Tensor) -> Tensor:
    """[observations, C, H, W], as `Images.shade` gives each."""
    from speedrun.envs.images import GREY_WEIGHTS

    layout, shade = images.settings.layout, images.settings.shade
    x: Tensor = (
        ((raw.float() - images.low) * (255 / (images.high - images.low))).round().clamp(0, 255)
    )
    x = x[:, None] if layout == "hw" else x.movedim(-1, 1) if layout == "hwc" else x
    if not images.to_one_shade:
        return x
    weights = (65536, 256, 1) if shade == "luminance" else GREY_WEIGHTS[shade]
    x = (x * torch.tensor(weights).view(3, 1, 1)).sum(1, keepdim=True)
    if shade != "luminance":
        return (x + 0.5).floor()
    codes, levels = (
        torch.tensor(column, dtype=torch.float32) for column in zip(*colors().items(), strict=True)
    )
    return (x[..., None] == codes).float() @ levels


def _shrink(images: Any, x: Tensor) -> Tensor:
    top, bottom, left, right = images.settings.blank
    shown = np.ones(x.shape[2:], np.float32)
    shown[top:bottom, left:right] = 0
    x = x * torch.tensor(shown)
    if images.settings.shade == "luminance":
        low, high = x.amin((1, 2, 3), keepdim=True), x.amax((1, 2, 3), keepdim=True)
        x = ((x - low) * (255 / (high - low).clamp(min=1)) + 0.5).floor()
    rows, columns = _matrix(x.shape[2], *images.taps[:2]), _matrix(x.shape[3], *images.taps[2:])
    return (rows @ x @ columns.T + 0.5).floor()


def _matrix(size: int, sources: Array, weights: Array) -> Tensor:
    matrix = np.zeros((len(sources), size), np.float32)
    np.add.at(matrix, (np.arange(len(sources))[:, None], sources), weights)
    return torch.tensor(matrix)


def _decode(part: ActionPart, x: Tensor) -> Tensor:
    if len(part.subset):
        x = torch.tensor(part.subset)[x]
    elif part.choices:
        x = x.long() + torch.tensor(np.asarray(part.start, np.int64))
    else:
        sources, signs = (torch.tensor(column) for column in part.unpairing())
        x = torch.where(signs != 0, 2 * (signs * x[sources]).clamp(min=0) - 1, x[sources]).double()
        x = torch.tensor(part.start) + torch.tensor(part.radius) * x
        x = torch.minimum(torch.maximum(x, torch.tensor(part.low)), torch.tensor(part.high))
        x = x if np.issubdtype(part.space.dtype, np.floating) else x.round()
    return x.reshape(part.space.shape or ()).to(getattr(torch, str(part.space.dtype)))
