"""Seeded inputs that are the same in every release.

Only float32 `rand` and float64 `randn` are drawn from, on the CPU: the generators for half
precision and for large integers differ between releases.
"""

from __future__ import annotations

import math
from typing import Any, Callable

import torch
from torch.utils._pytree import tree_flatten, tree_map


def normal(*shape: int) -> Any:
    return torch.randn(shape, dtype=torch.float64)


def uniform(*shape: int, low: float = 0.0, high: float = 1.0) -> Any:
    return torch.rand(shape, dtype=torch.float32) * (high - low) + low


def indices(*shape: int, below: int) -> Any:
    return (uniform(*shape).double() * below).long()


def mask(*shape: int) -> Any:
    return uniform(*shape) < 0.5


def shuffled(*shape: int) -> Any:
    """Each row holds every index once."""
    return uniform(*shape).sort(stable=True)[1]


def definite(side: int) -> Any:
    """Symmetric and diagonally dominant. A matrix product would round differently by release."""
    half = uniform(side, side, high=0.5)
    return half + half.t() + side * torch.eye(side)


def plane(size: int) -> tuple[int, int]:
    """The squarest shape with that many elements, so that a layout can apply."""
    rows = next(rows for rows in range(math.isqrt(size), 0, -1) if size % rows == 0)
    return rows, size // rows


MAKERS = {
    maker.__name__: maker for maker in (normal, uniform, indices, mask, shuffled, definite, plane)
}


def place(tensor: Any, dtype: Any, device: Any) -> Any:
    """Cast and move data; indices and masks are only moved."""
    if not tensor.is_floating_point():
        return tensor.to(device)
    if not (dtype.is_floating_point or dtype.is_complex):
        tensor = tensor * 100  # or nearly every value would round to 0
    if dtype != torch.float64:
        tensor = tensor.float()  # releases differ in whether they round to bfloat16 through it
    return tensor.to(dtype).to(device)


def tensors_in(value: Any) -> list[Any]:
    """Inside tuples, lists and dicts."""
    return [each for each in tree_flatten(value)[0] if isinstance(each, torch.Tensor)]


def map_tensors(function: Callable[[Any], Any], value: Any) -> Any:
    """Inside tuples, lists and dicts."""
    return tree_map(lambda each: function(each) if isinstance(each, torch.Tensor) else each, value)


def random_state(device: Any) -> Any:
    """That of every generator which a step on `device` may draw from."""
    own = [torch.cuda.get_rng_state(device)] if device.type == "cuda" else []
    return torch.cat([torch.get_rng_state(), *own])


def redraw_weights(module: Any) -> Any:
    """Replace a module's random initial weights, whose draws depend on the release."""
    torch.manual_seed(0)
    with torch.no_grad():
        for weight in module.parameters():
            if weight.dim() > 1 or weight.min() != weight.max():
                fan_in = weight[0].numel() if weight.dim() > 1 else weight.numel()
                bound = (3 / fan_in) ** 0.5  # keeps the variance, so nothing overflows or vanishes
                drawn = torch.rand(weight.shape, dtype=torch.float32)
                weight.copy_(drawn.mul_(2 * bound).sub_(bound))  # as `uniform`, with no copies
    return module
