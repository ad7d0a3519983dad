"""A network's weights as one float32 vector, so that a step on them is a few large operations."""

import torch
from torch import Tensor, nn

from speedrun.core.state import Stateful


class Weights(Stateful):
    """Float32 parameters become views of `vector`. Those in bfloat16, which is too coarse to add
    small steps up in, are rounded copies that `publish` refreshes (Micikevicius et al., 2018)."""

    saved = ("vector",)

    def __init__(self, module: nn.Module) -> None:
        self.parameters = list(module.parameters())
        self.vector = torch.cat([p.detach().float().reshape(-1) for p in self.parameters])
        self._rounded: list[tuple[Tensor, Tensor]] = []
        for parameter, view in zip(self.parameters, self.split(self.vector), strict=True):
            if parameter.dtype == view.dtype:
                parameter.data = view
            else:
                self._rounded.append((parameter.data, view))

    def split(self, vector: Tensor) -> list[Tensor]:
        """Views of a vector like `vector`, in the shapes of the parameters."""
        pieces = vector.split([p.numel() for p in self.parameters])
        return [piece.view(p.shape) for piece, p in zip(pieces, self.parameters, strict=True)]

    def publish(self) -> None:
        """Call after changing `vector`."""
        for rounded, exact in self._rounded:
            rounded.copy_(exact)
