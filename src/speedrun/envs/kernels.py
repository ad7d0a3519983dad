"""Compiled loops over the pixels of one frame."""

import numba
import numpy as np

from speedrun.core.types import Array


@numba.njit(cache=True)
def grey(rgb: Array, red: float, green: float, blue: float) -> Array:
    """[H, W, 3] to [1, H, W], by these weights."""
    height, width, _ = rgb.shape
    out = np.empty((1, height, width), np.uint8)
    for y in range(height):
        for x in range(width):
            total = red * rgb[y, x, 0] + green * rgb[y, x, 1] + blue * rgb[y, x, 2]
            out[0, y, x] = int(total + 0.5)
    return out


@numba.njit(cache=True)
def look_up(rgb: Array, table: Array) -> Array:
    """[H, W, 3] to [1, H, W], through a table indexed by 0xRRGGBB."""
    height, width, _ = rgb.shape
    out = np.empty((1, height, width), np.uint8)
    for y in range(height):
        for x in range(width):
            out[0, y, x] = table[65536 * rgb[y, x, 0] + 256 * rgb[y, x, 1] + rgb[y, x, 2]]
    return out


@numba.njit(cache=True)
def blend(one: Array, other: Array, share: int) -> Array:
    """Of each pair of pixels, `share` 256ths of the brighter and the rest of the darker."""
    a, b, out = one.ravel(), other.ravel(), np.empty(one.size, np.uint8)
    for i in range(len(out)):
        low, high = np.uint16(min(a[i], b[i])), np.uint16(max(a[i], b[i]))
        out[i] = low + (np.uint16((high - low) * share) >> 8)
    return out.reshape(one.shape)


@numba.njit(cache=True)
def resample(
    image: Array, rows: Array, row_weights: Array, columns: Array, column_weights: Array
) -> Array:
    """Resize [C, H, W]. Output row y is the sum over k of `row_weights[y, k]` times input row
    `rows[y, k]`, and columns likewise. Rows go first, because that pass vectorises."""
    out = np.empty((len(image), len(rows), len(columns)), np.uint8)
    line = np.empty(image.shape[2], np.float32)
    for c in range(len(image)):
        for y in range(len(rows)):
            for x in range(len(line)):
                line[x] = 0
            for k in range(rows.shape[1]):
                source, weight = image[c, rows[y, k]], row_weights[y, k]
                for x in range(len(line)):
                    line[x] += weight * np.float32(source[x])
            for x in range(len(columns)):
                total = np.float32(0.5)
                for k in range(columns.shape[1]):
                    total += column_weights[x, k] * line[columns[x, k]]
                out[c, y, x] = int(total)
    return out
