"""An LSTM twice: as torch's own layer, and as a loop over a cell that TorchScript can fuse."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from torchrig.workloads.inputs import normal, redraw_weights
from torchrig.workloads.interface import Model
from torchrig.workloads.models.losses import mean_square


def lstm(batch: int, sequence: int, layers: int, input: int, hidden: int) -> Model:
    module = nn.LSTM(input, hidden, layers, batch_first=True)
    return _model(_Outputs(module), batch, sequence, input)


def lstm_cell(batch: int, sequence: int, layers: int, input: int, hidden: int) -> Model:
    module = nn.Sequential(*(_Loop(hidden if n else input, hidden) for n in range(layers)))
    return _model(module, batch, sequence, input)


def _model(module: nn.Module, *shape: int) -> Model:
    return Model(redraw_weights(module), (normal(*shape),), mean_square)


class _Outputs(nn.Module):
    def __init__(self, layer: nn.LSTM) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, steps: Tensor) -> Tensor:
        return self.layer(steps)[0]


class _Loop(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.hidden = hidden
        self.from_input = nn.Linear(width, 4 * hidden)
        self.from_state = nn.Linear(hidden, 4 * hidden)

    def forward(self, steps: Tensor) -> Tensor:
        state = steps.new_zeros(steps.size(0), self.hidden)
        cell = torch.zeros_like(state)
        states = []
        for step in steps.unbind(1):
            admit, keep, news, emit = (self.from_input(step) + self.from_state(state)).chunk(4, 1)
            cell = keep.sigmoid() * cell + admit.sigmoid() * news.tanh()
            state = emit.sigmoid() * cell.tanh()
            states.append(state)
        return torch.stack(states, 1)
