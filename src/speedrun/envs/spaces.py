"""Gymnasium spaces as JSON, so that an agent file knows them without its environment."""

import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from speedrun.core.errors import UserError
from speedrun.core.types import Array

SpaceData = dict[str, Any]
Path = tuple[str | int, ...]


def dump_space(space: Space[Any], name: str = "The space") -> SpaceData:
    match space:
        case spaces.Box():
            low, high = _compact(space.low), _compact(space.high)
            shape, dtype = list(space.shape), str(space.dtype)
            return {"type": "Box", "low": low, "high": high, "shape": shape, "dtype": dtype}
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            nvec, start, dtype = space.nvec.tolist(), space.start.tolist(), str(space.dtype)
            return {"type": "MultiDiscrete", "nvec": nvec, "start": start, "dtype": dtype}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": list(space.shape)}
        case spaces.Tuple():
            return {
                "type": "Tuple",
                "spaces": [dump_space(part, f"{name}[{i}]") for i, part in enumerate(space.spaces)],
            }
        case spaces.Dict():
            items = [
                [key, dump_space(part, f"{name}[{key!r}]")] for key, part in space.spaces.items()
            ]
            return {"type": "Dict", "spaces": items}
    raise UserError(
        f"{name} is a {type(space).__name__}, which is not supported: use Gymnasium's Box,"
        " Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them. Wrappers such as"
        " FilterObservation can drop a part."
    )


def load_space(data: SpaceData) -> Space[Any]:
    match data["type"]:
        case "Box":
            low, high = (
                np.full(data["shape"], data[end], data["dtype"]) for end in ("low", "high")
            )
            return spaces.Box(low, high, tuple(data["shape"]), data["dtype"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], data["dtype"], start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Tuple":
            return spaces.Tuple([load_space(part) for part in data["spaces"]])
        case "Dict":
            return spaces.Dict([(key, load_space(part)) for key, part in data["spaces"]])
    raise ValueError(f"unknown space {data['type']!r}")


def _compact(bound: Array) -> Any:
    return bound.flat[0].item() if bound.size and (bound == bound.flat[0]).all() else bound.tolist()


def leaves(space: Space[Any], path: Path = ()) -> list[tuple[Path, Space[Any]]]:
    """The spaces that are no Dict or Tuple, in order, each with the keys that lead to it."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [(path, space)]
    parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
    return [leaf for key, part in parts for leaf in leaves(part, (*path, key))]


def part_of(value: Any, path: Path) -> Any:
    """ValueError if an observation lacks that part."""
    try:
        return functools.reduce(operator.getitem, path, value)
    except LookupError, TypeError:
        raise ValueError(f"{spell('observation', path)} is missing") from None


def assemble(space: Space[Any], parts: Iterator[Any]) -> Any:
    """A member of the space, from a value for each of its leaves."""
    if isinstance(space, spaces.Dict):
        return {key: assemble(part, parts) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(assemble(part, parts) for part in space.spaces)
    return next(parts)


def spell(name: str, path: Path) -> str:
    return name + "".join(f"[{key!r}]" for key in path)
