"""A network's first stage: from stacks of stored frames, [B, stack, ...], to scaled floats."""

import torch
from torch import Tensor, nn

from speedrun.core.types import Array
from speedrun.nets.normalize import Moments

# Types as wide as this many pixels. Copying one wide element is much faster than many bytes.
_WIDE = {16: torch.complex128, 8: torch.int64, 4: torch.int32, 2: torch.int16, 1: torch.uint8}


class Input(nn.Module):
    """`frame_shape` and `frame_dtype` are those of one stored frame, `shape` that of the output."""

    frame_shape: tuple[int, ...]
    frame_dtype: torch.dtype
    shape: tuple[int, ...]
    scale: Tensor
    block = 1

    def pack(self, observations: Tensor) -> Tensor:
        """Preprocessed observations, [N, ...], in the layout in which they are stored."""
        return observations

    def adapt(self, stacks: Tensor) -> None:
        """Update the statistics. Only training calls this, so they are frozen in evaluation."""
        raise NotImplementedError


class VectorInput(Input):
    centre: Tensor

    def __init__(self, measured: Array, stack: int, normalize: bool) -> None:
        """Only the `measured` numbers are normalised. The others are 0 or 1."""
        super().__init__()
        size = len(measured)
        self.frame_shape, self.frame_dtype, self.shape = (size,), torch.float32, (stack * size,)
        self.moments = Moments(self.shape) if normalize and measured.any() else None
        self._measured = torch.from_numpy(measured).repeat(stack)
        self.register_buffer("centre", torch.zeros(self.shape))
        self.register_buffer("scale", torch.ones(self.shape))

    def forward(self, stacks: Tensor) -> Tensor:
        x = stacks.flatten(1)
        if self.moments is None:
            return x
        return (x - self.centre).mul_(self.scale).clamp_(-10, 10)

    def adapt(self, stacks: Tensor) -> None:
        if self.moments is not None:
            self.moments.update(stacks.flatten(1))
            measured = self._measured.to(stacks.device)
            self.centre.copy_(self.moments.mean * measured)
            self.scale.copy_(torch.where(measured, 1 / self.moments.deviation(floor=1e-5), 1))


class ImageInput(Input):
    """Stores each `block` x `block` square of pixels as the channels of one place.

    A convolution of kernel 8 and stride 4 on the image is then one of kernel 2 and stride 1 on the
    blocks: the same function, in a shape that runs much faster.
    """

    def __init__(self, image: tuple[int, ...], stack: int, block: int, normalize: bool) -> None:
        super().__init__()
        channels, height, width = image
        depth = channels * block * block
        self.frame_shape, self.frame_dtype = (height // block, width // block, depth), torch.uint8
        self.shape = (*self.frame_shape[:2], stack * depth)
        self.compute_dtype = torch.float32
        self.moments = Moments(self.shape) if normalize else None
        self.register_buffer("scale", torch.tensor(1 / 255))
        self.block = block
        self._wide = next(dtype for pixels, dtype in _WIDE.items() if depth % pixels == 0)

    def pack(self, observations: Tensor) -> Tensor:
        (rows, columns, _), block = self.frame_shape, self.block
        used = observations[:, :, : rows * block, : columns * block]
        blocks = used.reshape(len(used), -1, rows, block, columns, block)
        return blocks.permute(0, 2, 4, 1, 3, 5).reshape(len(used), *self.frame_shape)

    def forward(self, stacks: Tensor) -> Tensor:
        x = self._interleave(stacks).to(self.compute_dtype)
        if self.moments is not None:
            x.sub_(self.moments.mean.to(x.dtype))
        return x.mul_(self.scale)

    def adapt(self, stacks: Tensor) -> None:
        """The mean is per pixel, which takes the background away; all pixels share one scale."""
        if self.moments is not None:
            self.moments.update(self._interleave(stacks[:: 1 + len(stacks) // 256]).float())
            # 1/64 suits most pictures, and faint ones get more.
            self.scale.copy_(1 / (32 * self.moments.variance.mean().sqrt()).clamp(1, 64))

    def _interleave(self, stacks: Tensor) -> Tensor:
        if stacks.is_floating_point():  # as in an exported graph, which cannot reinterpret bytes
            return stacks.permute(0, 2, 3, 1, 4).flatten(3)
        wide = stacks.view(self._wide if stacks.is_cpu else torch.uint8)
        flat = wide.permute(0, 2, 3, 1, 4).reshape(len(stacks), -1)
        return flat.view(torch.uint8).view(len(stacks), *self.shape)
