"""Declared state: a part lists what it must keep, and one walker saves and restores it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from speedrun.core.types import Array


class Stateful:
    """A part with state.

    `saved` names attributes, each a Stateful, a module, a tensor, an array, a Ring, a NumPy
    generator or plain data: JSON's kinds, with bytes and arrays among them. They are restored in
    that order. Plain data is assigned, with lists for tuples; all else is filled in place.
    """

    saved: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ring:
    """Columns of `length` rows. Row t of the `count` so far is at t % length, and never changes."""

    columns: dict[str, Tensor]
    length: int
    count: int

    def rows(self, first: int, end: int) -> dict[str, Tensor]:
        """Views of rows that do not wrap around."""
        start = first % self.length
        return {name: x[start : start + end - first] for name, x in self.columns.items()}

    def fill(self, first: int, end: int, rows: dict[str, Tensor], prefix: str = "") -> None:
        for name, target in self.rows(first, end).items():
            _fill(target, rows, prefix + name)


def capture(part: Stateful, with_rings: bool = True) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The part's tensors (not copied) and its plain values, each by dotted path."""
    tensors: dict[str, Tensor] = {}
    values: dict[str, Any] = {}
    for path, _, child in _walk(part):
        if isinstance(child, Ring):
            filled = child.rows(0, min(child.count, child.length)) if with_rings else {}
            tensors |= {f"{path}.{name}": rows for name, rows in filled.items()}
        elif isinstance(child, torch.nn.Module):
            tensors |= child.state_dict(prefix=path + ".")
        elif isinstance(child, Tensor | np.ndarray):
            tensors[path] = torch.as_tensor(child)
        elif isinstance(child, np.random.Generator):
            values[path] = child.bit_generator.state
        else:
            values[path] = child
    return tensors, values


def restore(
    part: Stateful, tensors: dict[str, Tensor], values: dict[str, Any], with_rings: bool = True
) -> None:
    """Put back what `capture` gave. KeyError or ValueError if it came from a different part."""
    for path, owner, child in _walk(part):
        if isinstance(child, Ring):
            if with_rings:
                child.fill(0, min(child.count, child.length), tensors, path + ".")
        elif isinstance(child, torch.nn.Module):
            for key, tensor in child.state_dict(prefix=path + ".").items():
                _fill(tensor, tensors, key)
        elif isinstance(child, Tensor | np.ndarray):
            _fill(torch.as_tensor(child), tensors, path)
        elif isinstance(child, np.random.Generator):
            child.bit_generator.state = values[path]
        else:
            setattr(owner, path.rpartition(".")[2], values[path])


def rings(part: Stateful) -> dict[str, Ring]:
    return {path: child for path, _, child in _walk(part) if isinstance(child, Ring)}


def as_array(tensor: Tensor) -> Array:
    """NumPy has no bfloat16. Float32 holds each such number exactly."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def _walk(part: Stateful, prefix: str = "") -> Iterator[tuple[str, Stateful, Any]]:
    for name in part.saved:
        child = getattr(part, name)
        if isinstance(child, Stateful):
            yield from _walk(child, f"{prefix}{name}.")
        else:
            yield prefix + name, part, child


def _fill(target: Tensor, tensors: dict[str, Tensor], path: str) -> None:
    if tensors[path].shape != target.shape:
        raise ValueError(f"{path} has shape {list(tensors[path].shape)}, not {list(target.shape)}")
    target.copy_(tensors[path])
