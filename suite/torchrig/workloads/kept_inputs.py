"""`normal` and `place` for a GPU's operators, which remember their large results on the host.

Drawing an input of a GPU's size takes longer than timing its operator, and since every case starts
from the same seed, most cases of a process draw the same numbers. The values are as in inputs.py.
"""

from __future__ import annotations

import math
from typing import Any

import torch

from torchrig.workloads import inputs

_FEWEST_ELEMENTS = 1 << 20
_MOST_BYTES = 3 << 29  # of the host's memory: three of the largest draws, in each dtype


class _Draw:
    def __init__(self, elements: int) -> None:
        self.values = inputs.normal(elements)
        self.state_after = torch.get_rng_state()
        self.by_dtype = {torch.float64: self.values}

    def size(self) -> int:
        return sum(each.numel() * each.element_size() for each in self.by_dtype.values())


# By the generator's state and the number of elements. The one that was used last comes last.
_draws: dict[tuple[bytes, int], _Draw] = {}


def normal(*shape: int) -> Any:
    elements = math.prod(shape)
    if elements < _FEWEST_ELEMENTS:
        return inputs.normal(*shape)
    key = bytes(torch.get_rng_state().tolist()), elements
    draw = _draws[key] = _draws.pop(key) if key in _draws else _Draw(elements)
    torch.set_rng_state(draw.state_after)
    while sum(each.size() for each in _draws.values()) > _MOST_BYTES:
        del _draws[next(iter(_draws))]
    return draw.values.view(shape)


def place(tensor: Any, dtype: Any, device: Any) -> Any:
    for draw in _draws.values():
        if tensor._base is draw.values:
            if dtype not in draw.by_dtype:
                draw.by_dtype[dtype] = inputs.place(draw.values, dtype, "cpu")
            return draw.by_dtype[dtype].view(tensor.shape).to(device)
    return inputs.place(tensor, dtype, device)
