"""Pseudo-counts (Bellemare et al., 2016) from independent pixels, as Iizuka computes them."""

from collections.abc import Sequence

import numba
import numpy as np

from speedrun.core.machine import require_memory
from speedrun.core.state import Stateful
from speedrun.core.types import Array, Step
from speedrun.envs import kernels
from speedrun.envs.images import taps


@numba.njit(cache=True, fastmath={"reassoc"}, error_model="numpy")
def pseudo_count(levels: Array, counts: Array, frames: int) -> float:
    """N for a frame of `levels` [pixels], which is then added to `counts` [levels, pixels].

        q = product over pixels of (n + 1) / n * c / (c + 1);  N = q / (1 - q)

    where n is `frames`, and c how often the pixel had this level in those. Each factor is 0 or lies
    in [1/2, 1], so the product cannot overflow, and it underflows only where N is 0 to 300 places.
    """
    seen = np.empty(len(levels), np.float64)
    for pixel in range(len(levels)):
        seen[pixel] = counts[levels[pixel], pixel]
        counts[levels[pixel], pixel] += 1
    if frames == 0:
        return 0.0
    q, total, squares = 1.0, 0.0, 0.0
    for c in seen:
        shortfall = (frames - c) / (frames * c + frames)  # 1 less the pixel's factor
        q, total, squares = q * (1 - shortfall), total + shortfall, squares + shortfall**2
    # Near 1, subtracting q would lose its digits, so two terms of the product's series stand in.
    rest = 1 - q if total > 1e-5 else total - (total**2 - squares) / 2
    return q / max(rest, 1e-20)


def count_bonus(count: Array, beta: Array, power: Array) -> Array:
    """beta / (N + 0.1^P)^(1/P), which is 10 beta for a new frame, whatever P is."""
    return np.asarray(beta / (count + 0.1**power) ** (1 / power))


@numba.njit(cache=True)
def _count_rows(
    images: Array,
    rows: Array,
    tables: Array,
    counts: Array,
    frames: Array,
    resize: tuple[Array, Array, Array, Array],
) -> Array:
    out, top = np.zeros(len(images)), counts.shape[1] - 1
    for row in rows:
        levels = kernels.resample(images[row], *resize).ravel()
        for pixel in range(len(levels)):
            levels[pixel] = np.uint16(levels[pixel] * top) // 255
        table = tables[row]
        out[row] = pseudo_count(levels, counts[table], frames[table])
        frames[table] += 1
    return out


class PseudoCounts(Stateful):
    """Tables [owner, room, level, pixel]. Either each environment owns some, or all share one."""

    saved = ("counts", "frames")

    def __init__(
        self, image: Sequence[int], size: int, levels: int, owners: int, rooms: int
    ) -> None:
        channels, height, width = image
        self._shape = (channels, min(size, height), min(size, width))
        self._resize = (*taps(height, self._shape[1], "area"), *taps(width, self._shape[2], "area"))
        shape = (owners, rooms, levels, int(np.prod(self._shape)))
        require_memory(4 * int(np.prod(shape)), "This bonus.size", "lower it")
        self.counts, self.frames = np.zeros(shape, np.uint32), np.zeros(shape[:2], np.int64)

    def __call__(self, step: Step) -> Array:
        """The pseudo-count of each row's newest frame, which is then counted."""
        owners, rooms = self.frames.shape
        tables = np.arange(len(step.acted)) % owners * rooms + step.facts["room"] % rooms
        rows, images = (
            (step.acted | step.first).nonzero()[0],
            step.observation[:, -self._shape[0] :],
        )
        counts = self.counts.reshape(-1, *self.counts.shape[2:])
        return np.asarray(
            _count_rows(images, rows, tables, counts, self.frames.ravel(), self._resize)
        )

    def pictures(self, ranks: int = 3) -> Array:
        """Each pixel's most frequent levels in the first owner's tables: [room, rank, C, H, W]."""
        counts = self.counts[0].astype(np.int64)
        order = np.argsort(-counts, axis=1, kind="stable")[:, :ranks]
        shade = order * 255 // (counts.shape[1] - 1) * (np.take_along_axis(counts, order, 1) > 0)
        return np.asarray(shade.astype(np.uint8).reshape(*order.shape[:2], *self._shape))
