"""Declared state: a part lists what it must keep, and one walker saves and restores it."""

from typing import Any, ClassVar

import numpy as np
import torch

from speedrun.core.types import Array


class Stateful:
    """A part with state.

    `saved` names attributes, each a Stateful, a module, a tensor, an array, a NumPy generator or
    plain data: JSON's kinds, with bytes and arrays among them. They are restored in that order, and arrays in place, so a property that
    gives the filled part of a buffer may follow the counter that it depends on.
    """

    saved: ClassVar[tuple[str, ...]] = ()


def capture(part: Stateful, prefix: str = "") -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    """The part's tensors (not copied) and its JSON values, each by dotted path."""
    tensors: dict[str, torch.Tensor] = {}
    values: dict[str, Any] = {}
    for name in part.saved:
        path, child = prefix + name, getattr(part, name)
        if isinstance(child, Stateful):
            child_tensors, child_values = capture(child, path + ".")
            tensors |= child_tensors
            values |= child_values
        elif isinstance(child, torch.nn.Module):
            tensors |= child.state_dict(prefix=path + ".")
        elif isinstance(child, torch.Tensor | np.ndarray):
            tensors[path] = torch.as_tensor(child)
        elif isinstance(child, np.random.Generator):
            values[path] = child.bit_generator.state
        else:
            values[path] = child
    return tensors, values


def restore(
    part: Stateful, tensors: dict[str, torch.Tensor], values: dict[str, Any], prefix: str = ""
) -> None:
    """Put back what `capture` gave. KeyError or ValueError if it came from a different part."""
    for name in part.saved:
        path, child = prefix + name, getattr(part, name)
        if isinstance(child, Stateful):
            restore(child, tensors, values, path + ".")
        elif isinstance(child, torch.nn.Module):
            for key, tensor in child.state_dict(prefix=path + ".").items():
                _fill(tensor, tensors, key)
        elif isinstance(child, torch.Tensor | np.ndarray):
            _fill(torch.as_tensor(child), tensors, path)
        elif isinstance(child, np.random.Generator):
            child.bit_generator.state = values[path]
        else:
            setattr(part, name, values[path])


def as_array(tensor: torch.Tensor) -> Array:
    """NumPy has no bfloat16. Float32 holds each such number exactly."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def _fill(target: torch.Tensor, tensors: dict[str, torch.Tensor], path: str) -> None:
    if tensors[path].shape != target.shape:
        raise ValueError(f"{path} has shape {list(tensors[path].shape)}, not {list(target.shape)}")
    target.copy_(tensors[path])
