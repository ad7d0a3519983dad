"""Anti-aliased drawing on planes of floats, [C, H, W].

A layer is [C + 1, H + 1, W]: colours times coverage, then coverage, each as its change from the
row above. So a polygon costs only its outline, and neighbours meet without a seam.
"""

import numpy as np

from speedrun.core.types import Array
from speedrun.envs.racing.state import compiled

_ONE = np.float32(1)


@compiled
def add_polygon(layer: Array, points: Array, count: int, color: Array) -> None:
    """The first `count` rows of `points` are (x, y) in pixels, in either order."""
    area = 0.0
    for i in range(count):
        j = i - 1 if i else count - 1
        area += (points[i, 1] + points[j, 1]) * (points[j, 0] - points[i, 0])
    sign = 1.0 if area > 0 else -1.0
    for i in range(count):
        j = i - 1 if i else count - 1
        _add_edge(layer, points[j, 0], points[j, 1], points[i, 0], points[i, 1], sign, color)


@compiled
def _add_edge(
    layer: Array, x0: float, y0: float, x1: float, y1: float, sign: float, color: Array
) -> None:
    """Everything below the edge gains coverage if it runs rightwards, and else loses it."""
    if x0 > x1:
        x0, y0, x1, y1, sign = x1, y1, x0, y0, -sign
    height, end = layer.shape[1] - 1, min(x1, layer.shape[2])
    slope = (y1 - y0) / max(x1 - x0, 1e-9)
    stride = 1 / max(abs(slope), 1.0)  # pieces stay within a column and span at most a row
    x = max(x0, 0.0)
    while x < end:
        column = np.uint64(x)
        stop = min(x + stride, column + 1.0, end)
        y = max(y0 + slope * ((x + stop) / 2 - x0), 0.0)
        if y < height:
            row = np.uint64(y)
            lower = np.float32(sign * (stop - x) * (y - row))
            upper = np.float32(sign * (stop - x)) - lower
            for c in range(len(layer)):
                layer[c, row, column] += upper * color[c]
                layer[c, row + np.uint64(1), column] += lower * color[c]
        x = stop


@compiled
def merge(image: Array, layer: Array, top: int, bottom: int) -> None:
    """Lay rows `top` to `bottom` of the layer over the image, and leave the layer empty."""
    channels, _, width = image.shape
    for y in range(top, bottom):
        cover = layer[channels, y]
        for c in range(channels):
            line, ink = image[c, y], layer[c, y]
            for x in range(width):  # where polygons overlap, their colours are averaged
                line[x] = line[x] * (_ONE - min(cover[x], _ONE)) + ink[x] / max(cover[x], _ONE)
        for c in range(channels + 1):
            above, below = layer[c, y], layer[c, y + 1]
            for x in range(width):
                below[x] += above[x]
                above[x] = 0
    layer[:, bottom] = 0


@compiled
def add_box(image: Array, x0: float, x1: float, y0: float, y1: float, color: Array) -> None:
    """Add a colour to the pixels of an upright box, in proportion to their share of it."""
    for y in range(max(int(y0), 0), min(int(y1) + 1, image.shape[1])):
        for x in range(max(int(x0), 0), min(int(x1) + 1, image.shape[2])):
            share = (min(y1, y + 1) - max(y0, y)) * (min(x1, x + 1) - max(x0, x))
            for c in range(len(image)):
                image[c, y, x] += share * color[c]
