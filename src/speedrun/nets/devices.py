"""Which device and precision a network gets, and how arrays travel to it."""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from speedrun.core.errors import UserError
from speedrun.core.types import Array


def choose_device(asked: str, large: bool) -> str:
    """A small network is faster on the CPU, beside its environments."""
    if asked == "auto":
        return "cuda" if large and torch.cuda.is_available() else "cpu"
    if asked != "cpu" and not getattr(torch, asked).is_available():
        raise UserError(f"PyTorch finds no {asked} device on this computer: use device=cpu.")
    return asked


def has_bfloat16(device: str) -> bool:
    """Whether it is computed in hardware. Emulated, it is slower than float32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextlib.contextmanager
def repeatable_convolutions() -> Iterator[None]:
    """Left to itself, cuDNN may add up a gradient in another order each time."""
    cudnn = torch.backends.cudnn
    before, cudnn.deterministic = cudnn.deterministic, True
    try:
        yield
    finally:
        cudnn.deterministic = before


def require_gpu_memory(size: int, device: torch.device, setting: str) -> None:
    if device.type == "cuda" and size > (total := torch.cuda.mem_get_info(device)[1]):
        raise UserError(
            f"This {setting} needs {size / 1e9:,.1f} GB and the GPU has {total / 1e9:.1f}: lower"
            " it, or use device=cpu."
        )


def send(array: Array, device: torch.device) -> Tensor:
    """With floats as float32. On the CPU it may share the array's memory. To CUDA it goes through
    pinned memory, so the copy is queued and Python goes on."""
    tensor = torch.from_numpy(array.astype(np.float32) if array.dtype == np.float64 else array)
    if device.type == "cpu":
        return tensor
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
