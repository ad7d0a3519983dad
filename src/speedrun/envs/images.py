"""Image observations, from an environment's pixels to small uint8 frames [C, H, W]."""

from typing import Any

import numpy as np
from gymnasium import spaces

from speedrun.core.types import Array
from speedrun.envs import kernels
from speedrun.envs.palette import luminance_table
from speedrun.envs.settings import ImageSettings
from speedrun.envs.spaces import Path, part_of

# BT.601 as the Atari emulator rounds it, and BT.709 as scikit-image does.
GREY_WEIGHTS = {"grey": (0.2989, 0.587, 0.114), "grey-709": (0.2125, 0.7154, 0.0721)}
BRIGHTER_SHARE = {"max": 256, "phosphor": 197, "mean": 128}


class Images:
    """Two stages, so that Atari can blend two screens between them."""

    dtype = np.dtype(np.uint8)

    def __init__(self, space: spaces.Box, settings: ImageSettings) -> None:
        assert settings.size != "auto"
        self.settings = settings
        self.raw_shape = space.shape
        self.low, self.high = float(space.low.min()), float(space.high.max())
        if not np.isfinite(self.high - self.low):
            self.low, self.high = 0.0, 255.0
        height, width, channels = self._as_hwc(space.low).shape
        self.to_one_shade = settings.shade != "color" and channels == 3
        top, bottom = settings.crop
        rows, row_weights = taps(height, settings.size[0], settings.resize)
        kept = slice(top, settings.size[0] - bottom)
        self.taps = (
            rows[kept],
            row_weights[kept],
            *taps(width, settings.size[1], settings.resize),
        )
        self.shape = (1 if self.to_one_shade else channels, len(rows[kept]), settings.size[1])

    def __call__(self, observation: Any) -> Array:
        return self.shrink(self.shade(observation))

    def shade(self, observation: Any) -> Array:
        """A raw observation as a new uint8 array [C, H, W] of its full size."""
        image = np.asarray(observation)
        if image.shape != self.raw_shape:
            raise ValueError(f"the observation has shape {image.shape}, not {self.raw_shape}")
        if image.dtype != np.uint8 or (self.low, self.high) != (0, 255):
            if not np.isfinite(image).all():
                raise ValueError("the observation holds NaN or infinity")
            scaled = (image - self.low) * (255 / (self.high - self.low))
            image = scaled.round().clip(0, 255).astype(np.uint8)
        image, shade = self._as_hwc(image), self.settings.shade
        if not self.to_one_shade:
            return image.transpose(2, 0, 1).copy()
        if shade == "luminance":
            return kernels.look_up(np.ascontiguousarray(image), luminance_table())
        return kernels.grey(np.ascontiguousarray(image), *GREY_WEIGHTS[shade])

    def blend(self, screens: list[Array], how: str) -> Array:
        """One or two results of `shade` as one. Many games draw a sprite on every other frame."""
        if len(screens) == 1:
            return screens[0]
        return kernels.blend(screens[0], screens[1], BRIGHTER_SHARE[how])

    def shrink(self, image: Array) -> Array:
        """What `shade` gave, blanked in place, resized and cropped."""
        top, bottom, left, right = self.settings.blank
        image[:, top:bottom, left:right] = 0
        if self.settings.shade == "luminance":
            low, high = image.min(), image.max()
            image = ((image - low) * np.float32(255 / max(high - low, 1)) + 0.5).astype(np.uint8)
        return kernels.resample(image, *self.taps)

    def _as_hwc(self, image: Array) -> Array:
        if self.settings.layout == "hw":
            return image[:, :, None]
        return image.transpose(1, 2, 0) if self.settings.layout == "chw" else image


class Pictures:
    """The images inside a Dict or Tuple, at one size, with their channels joined."""

    dtype = np.dtype(np.uint8)

    def __init__(self, parts: dict[Path, Any], settings: ImageSettings) -> None:
        self.parts = {path: Images(space, settings) for path, space in parts.items()}
        shapes = [images.shape for images in self.parts.values()]
        self.shape = (sum(shape[0] for shape in shapes), *shapes[0][1:])

    def __call__(self, observation: Any) -> Array:
        return np.concatenate(
            [read(part_of(observation, path)) for path, read in self.parts.items()]
        )


def taps(source: int, target: int, method: str) -> tuple[Array, Array]:
    """For each of `target` output pixels, the input pixels that make it and their weights."""
    scale, pixel = source / target, np.arange(source)
    start = np.arange(target)[:, None] * scale
    if method == "area":
        weights = np.minimum(start + scale, pixel + 1) - np.maximum(start, pixel)
    else:
        weights = 1 - np.abs(start + scale / 2 - (pixel + 0.5))
    weights = np.where(weights > 1e-9, weights, 0)
    weights /= weights.sum(1, keepdims=True)
    used = np.argsort(weights == 0, axis=1, kind="stable")[:, : (weights > 0).sum(1).max()]
    return used.astype(np.uint32), np.take_along_axis(weights, used, 1).astype(np.float32)
