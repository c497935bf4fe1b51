"""How an operator's inputs lie in memory."""

from __future__ import annotations

import math
from typing import Any

import torch

from torchrig.workloads.interface import Unsupported

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def arranged(inputs: dict[str, Any], layout: str) -> dict[str, Any]:
    """Those of `inputs` that the layout applies to, with their shapes and new strides."""
    ranks = _CHANNELS_LAST if layout == "channels_last" else range(2, 6)
    suited = [name for name, tensor in inputs.items() if tensor.dim() in ranks]
    if not suited:
        raise Unsupported(f"no input of this operator can be {layout}")
    chosen = suited[-1:] if layout == "broadcast" else suited
    return {name: _arrange(inputs[name], layout) for name in chosen}


def has_channels(tensor: Any) -> bool:
    return tensor.dim() in _CHANNELS_LAST


def channels_last(tensor: Any) -> Any:
    return _arrange(tensor, "channels_last") if has_channels(tensor) else tensor


def _arrange(tensor: Any, layout: str) -> Any:
    if layout == "transposed":
        return tensor.mT.contiguous().mT
    if layout == "broadcast":
        return tensor[:1].clone().expand_as(tensor)
    return tensor.contiguous(memory_format=_CHANNELS_LAST[tensor.dim()])


def stored_bytes(tensor: Any) -> int:
    """A broadcast dimension is stored once."""
    lengths = (length for length, stride in zip(tensor.shape, tensor.stride()) if stride)
    return int(math.prod(lengths) * tensor.element_size())
