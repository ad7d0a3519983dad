"""Gymnasium spaces as JSON, so that an agent file knows them without its environment."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from speedrun.core.errors import UserError
from speedrun.core.types import Array

SpaceData = dict[str, Any]


def dump_space(space: Space[Any]) -> SpaceData:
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
            return {"type": "Tuple", "spaces": [dump_space(part) for part in space.spaces]}
        case spaces.Dict():
            items = [[key, dump_space(part)] for key, part in space.spaces.items()]
            return {"type": "Dict", "spaces": items}
    raise UserError(
        f"{type(space).__name__} spaces are not supported: use Gymnasium's Box, Discrete,"
        " MultiDiscrete or MultiBinary, or for observations a Dict or Tuple of them."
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
