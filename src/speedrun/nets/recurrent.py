"""Long short-term memory (Hochreiter and Schmidhuber, 1997)."""

import torch
from torch import Tensor, nn

from speedrun.nets.view import View


class LSTM(nn.Module):
    """As wide as its input. It has one bias vector, and its forget gates start open."""

    def __init__(self, size: int, spread: bool = False) -> None:
        """With `spread`, its cells start out remembering for 2 to 31 steps (Tallec and Ollivier,
        2018), and else all for about 4."""
        super().__init__()
        weight = nn.init.xavier_uniform_(torch.empty(2 * size, 4 * size))
        self.from_input, self.from_output = (nn.Parameter(x.clone()) for x in weight.chunk(2))
        self.bias = nn.Parameter(torch.zeros(4 * size))
        self.bias.data[:size] = torch.linspace(1, 30, size).log() if spread else 1
        self.size = size

    def forward(self, x: Tensor, view: View) -> Tensor:
        assert view.memory is not None
        (output, cell), size, outputs = view.memory.chunk(2, 1), self.size, []
        drives = torch.addmm(self.bias, x, self.from_input)
        for t, drive in enumerate([drives] if view.fresh is None else drives.split(len(cell))):
            if t and view.fresh is not None and view.fresh[t].any():
                kept = ~view.fresh[t, :, None]
                output, cell = output * kept, cell * kept
            gates, candidate = torch.addmm(drive, output, self.from_output).split(3 * size, 1)
            forget, write, show = gates.sigmoid().chunk(3, 1)
            cell = torch.addcmul(forget * cell, write, candidate.tanh())
            outputs.append(output := show * cell.tanh())
        if view.remembered is not None:
            view.remembered.copy_(torch.cat([output, cell], 1))
        return torch.cat(outputs)
