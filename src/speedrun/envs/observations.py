"""Telling images from vectors, and flattening the vectors."""

from typing import Any, Protocol

import numpy as np
from gymnasium import Space, spaces

from speedrun.core.errors import UserError
from speedrun.core.types import Array
from speedrun.envs.settings import ImageSettings

_SMALLEST_IMAGE = 16
_LARGEST_FRAME = 84


class Observations(Protocol):
    """Turns one raw observation into an array of this shape and type. ValueError if it is wrong."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __call__(self, observation: Any) -> Array: ...


class Vectors:
    """Any nesting of spaces as one flat vector, with discrete values one-hot."""

    dtype = np.dtype(np.float32)

    def __init__(self, space: Space[Any]) -> None:
        self.shape = (spaces.flatdim(space),)
        self._space = space
        self._is_box = isinstance(space, spaces.Box)

    def __call__(self, observation: Any) -> Array:
        if self._is_box:
            flat = np.asarray(observation, np.float32).ravel()
        elif isinstance(self._space, spaces.Discrete) and not self._space.contains(
            int(observation)
        ):
            raise ValueError(f"the observation {observation} is outside {self._space}")
        else:
            flat = np.asarray(spaces.flatten(self._space, observation), np.float32)
        if flat.shape != self.shape:
            raise ValueError(f"the observation has {flat.size} numbers, not {self.shape[0]}")
        return flat


def settle_image(space: Space[Any], image: ImageSettings, atari: bool) -> ImageSettings:
    """Replace every "auto" by what fits the space, and refuse what does not fit."""
    layout = _guess_layout(space) if image.layout == "auto" else image.layout
    if layout == "none":
        return image.but(layout=layout)
    if not isinstance(space, spaces.Box) or len(space.shape) != len(layout):
        raise UserError(
            f"env.image.layout={layout} needs a Box observation with {len(layout)} axes."
        )
    if space.dtype.kind == "f" and not space.is_bounded():
        raise UserError("An image of floats needs finite bounds in its observation space.")
    sides = {"c": 1} | dict(zip(layout, space.shape, strict=True))
    shade = ("grey" if atari else "color") if image.shade == "auto" else image.shade
    if shade == "luminance" and not (atari and sides["c"] == 3):
        raise UserError("env.image.shade=luminance needs the colour screen of an Atari game.")
    if shade.startswith("grey") and sides["c"] not in (1, 3):
        raise UserError(f"env.image.shade={shade} needs 1 or 3 channels, not {sides['c']}.")
    size = image.size
    if size == "auto":
        size = (min(sides["h"], _LARGEST_FRAME), min(sides["w"], _LARGEST_FRAME))
    if sum(image.crop) >= size[0]:
        raise UserError(f"env.image.crop={list(image.crop)} leaves none of {size[0]} rows.")
    return image.but(layout=layout, shade=shade, size=size)


def _guess_layout(space: Space[Any]) -> str:
    if not isinstance(space, spaces.Box) or len(space.shape) not in (2, 3):
        return "none"
    # Frames are stored in 8 bits, which would spoil a table of measurements.
    bounds = (float(space.low.min()), float(space.high.max()))
    if space.dtype != np.uint8 and bounds not in ((0, 1), (0, 255), (-1, 1)):
        return "none"
    layout = "hw" if len(space.shape) == 2 else "chw" if space.shape[0] < space.shape[2] else "hwc"
    sides = [side for axis, side in zip(layout, space.shape, strict=True) if axis != "c"]
    return layout if min(sides) >= _SMALLEST_IMAGE else "none"
