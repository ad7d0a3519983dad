"""All that a network's decisions rest on."""

from typing import NamedTuple

from torch import Tensor


class View(NamedTuple):
    stacks: Tensor
    """Stored frames, oldest first: [B, stack, *frame_shape]."""
    extra: Tensor | None = None
    """The numbers that come beside pictures, [B, size]."""
    allowed: Tensor | None = None
    """The action mask, [B, options]."""
    memory: Tensor | None = None
    """A recurrent network's state before it sees them: [N, size]."""
    fresh: Tensor | None = None
    """If given, B is T ticks of N environments, and this [T, N] is set where an episode starts."""
    keep: Tensor | None = None
    """If given, the only ones of those B that get outputs, and that `allowed` lists."""
    remembered: Tensor | None = None
    """If given, it is filled with the state afterwards."""
