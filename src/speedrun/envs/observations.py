"""Telling images from vectors, and flattening the vectors."""

import bisect
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from gymnasium import Space, spaces

from speedrun.core.errors import UserError
from speedrun.core.machine import require_memory
from speedrun.core.types import Array
from speedrun.envs.settings import ImageSettings
from speedrun.envs.spaces import Path, leaves, part_of, spell

_SMALLEST_IMAGE = 16
_LARGEST_FRAME = 84
_MOST_BITS = 4096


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

    def __init__(self, space: Space[Any], without: Sequence[Path] = ()) -> None:
        self.parts = [(path, leaf) for path, leaf in leaves(space) if path not in without]
        self.bits = [_bits(leaf) for _, leaf in self.parts]
        sizes = [spaces.flatdim(leaf) * (1 + _bits(leaf)) for _, leaf in self.parts]
        self._ends = np.cumsum(sizes, dtype=int).tolist()
        self.shape = (sum(sizes),)
        self._is_box = isinstance(space, spaces.Box) and not _bits(space)
        require_memory(
            4 * 4096 * sum(sizes),
            f"An observation of {sum(sizes):,} numbers",
            "make observation_space smaller",
        )
        self.measured = np.repeat([isinstance(leaf, spaces.Box) for _, leaf in self.parts], sizes)
        """Which numbers have a scale that must be learned. The rest are 0 or 1."""

    def __call__(self, observation: Any) -> Array:
        if self._is_box:
            return _numbers(observation, self.shape[0], ())
        flat, start = np.zeros(self.shape, np.float32), 0
        for (path, leaf), end, bits in zip(self.parts, self._ends, self.bits, strict=True):
            value = part_of(observation, path)
            if isinstance(leaf, spaces.Discrete):
                index = (
                    value if isinstance(value, int) else _numbers(value, 1, path, float)[0]
                ) - leaf.start
                if not (0 <= index < leaf.n and index == int(index)):
                    raise ValueError(f"the {spell('observation', path)} {value} is outside {leaf}")
                flat[start + int(index)] = 1
            elif isinstance(leaf, spaces.MultiDiscrete):
                counts = leaf.nvec.ravel().astype(int)
                index = _numbers(value, len(counts), path, float) - leaf.start.ravel()
                if not ((index >= 0) & (index < counts)).all():
                    raise ValueError(f"the {spell('observation', path)} is outside its space")
                flat[start + counts.cumsum() - counts + index.astype(int)] = 1
            elif bits:
                cells = _numbers(value, (end - start) // (1 + bits), path, np.int64)
                flat[start:end] = np.vstack([cells, cells >> np.arange(bits)[:, None] & 1]).ravel()
            else:
                flat[start:end] = _numbers(value, end - start, path)
            start = end
        return flat

    def name(self, index: int) -> str:
        """Of the part that a number of the flat vector comes from."""
        return spell("observation", self.parts[bisect.bisect(self._ends, index % self.shape[0])][0])


def _bits(space: Space[Any]) -> int:
    """The cells of a small grid of integers are often kinds of thing, where 5 is no nearer to 6
    than to 1. So the network is also given this many of their binary digits."""
    if not (isinstance(space, spaces.Box) and space.dtype.kind in "iu" and len(space.shape) > 1):
        return 0
    bits = (int(space.high.max()) - int(space.low.min())).bit_length()
    return bits if 1 < bits <= 8 and bits * space.low.size <= _MOST_BITS else 0


def _numbers(value: Any, count: int, path: Path, dtype: type = np.float32) -> Array:
    flat: Array = np.asarray(value, dtype).ravel()
    if len(flat) != count:
        raise ValueError(f"the {spell('observation', path)} has {len(flat)} numbers, not {count}")
    return flat


def find_pictures(space: Space[Any], layout: str) -> list[tuple[Path, Space[Any]]]:
    """The parts of an observation that go through convolutions. They must share one layout."""
    parts = leaves(space)
    if layout == "auto":
        guesses = [_guess_layout(leaf) for _, leaf in parts]
        first = next((guess for guess in guesses if guess != "none"), None)
        return [part for part, guess in zip(parts, guesses, strict=True) if guess == first]
    found: list[tuple[Path, Space[Any]]]
    found = [(p, x) for p, x in parts if isinstance(x, spaces.Box) and len(x.shape) == len(layout)]
    if layout != "none" and not found:
        raise UserError(
            f"env.image.layout={layout} needs a Box observation with {len(layout)} axes."
        )
    return [] if layout == "none" else found


def settle_image(space: Space[Any], image: ImageSettings, atari: bool) -> ImageSettings:
    """Replace every "auto" by what fits a picture, and refuse what does not fit."""
    layout = _guess_layout(space) if image.layout == "auto" else image.layout
    assert isinstance(space, spaces.Box)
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
