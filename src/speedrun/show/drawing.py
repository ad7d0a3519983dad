"""Plain drawing on images. A charting library's import would be a fifth of a short run."""

import base64
import io
import math
from functools import cache, lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from speedrun.core.types import Array

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""


class Canvas:
    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (width, height), "white")
        self.draw = ImageDraw.Draw(self.image)

    def text(
        self, x: float, y: float, text: str, size: int, color: str, anchor: str = "lm"
    ) -> None:
        letters, left, top = _lettering(text, size, anchor)
        self.draw.bitmap((round(x) + left, round(y) + top), letters, color)

    def line(self, x: Array, y: Array, color: str, width: int) -> None:
        self.draw.line(np.column_stack([x, y]).ravel().tolist(), color, width)

    def fit(self, pixels: Array, box: Box) -> None:
        """An image as large as the box allows, in its middle."""
        picture, (left, top, right, bottom) = Image.fromarray(np.asarray(pixels, np.uint8)), box
        zoom = min((right - left) / picture.width, (bottom - top) / picture.height)
        width, height = (max(1, round(side * zoom)) for side in picture.size)
        way = Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BILINEAR
        corner = int(left + right - width) // 2, int(top + bottom - height) // 2
        self.image.paste(picture.resize((width, height), way), corner)


def ticks(low: float, high: float) -> Array:
    """About five round numbers that enclose the range."""
    span = high - low if high - low > 1e-9 * abs(high) else abs(high) or 1
    unit = 10 ** math.floor(math.log10(span / 5))
    step = next(unit * x for x in (1, 2, 5, 10, 20) if unit * x >= span / 6)
    first = math.floor(low / step)
    return np.asarray(np.arange(first, max(math.ceil(high / step), first + 1) + 1) * step)


def data_uri(pixels: Array) -> str:
    file = io.BytesIO()
    Image.fromarray(np.asarray(pixels, np.uint8)).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


@lru_cache(4096)
def _lettering(text: str, size: int, anchor: str) -> tuple[Image.Image, int, int]:
    """A mask, and its corner from the anchor. The frames of a video repeat most of their words."""
    left, top, right, bottom = map(int, _font(size).getbbox(text, anchor=anchor))
    mask = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(mask).text((-left, -top), text, 255, _font(size), anchor)
    return mask, left, top


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
