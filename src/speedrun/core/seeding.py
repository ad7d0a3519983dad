"""One seed gives every random stream of a run."""

import zlib
from typing import Literal, NamedTuple

import numpy as np

Purpose = Literal["train", "select", "confirm", "test"]

# Each purpose owns [base, 2 * base), so no score comes from a seed that training or selection
# saw, in any run. All fit in an int32, and the small seeds that people type belong to none.
_BASES: dict[Purpose, int] = {"train": 2**30, "select": 2**29, "confirm": 2**28, "test": 2**27}
_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 / phi: its multiples spread neighbouring seeds far apart


class EpisodeSeeds(NamedTuple):
    """The environment seeds of one purpose: episode k of a run gets `seeds.of(k)`."""

    purpose: Purpose
    seed: int
    skip: int = 0

    def of(self, episode: int) -> int:
        base = _BASES[self.purpose]
        start = (self.seed * _GOLDEN % 2**64) * base >> 64
        return base + (start + self.skip + episode) % base


def stream(seed: int, name: str) -> np.random.Generator:
    """An independent generator for each name."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])
