"""A quick look at a timed step's data: whether its inputs stay the same, and its outputs finite."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import torch

from torchrig.worker.recording.leaves import describe
from torchrig.worker.recording.structure import output_leaves

_DEPTH = 8  # containers may hold themselves


def input_hash(inputs: Any) -> str:
    """Of its tensors and arrays. A module's buffers don't count, since steps may change them."""
    digest = hashlib.sha256()
    for data in _data_in(inputs, 0):
        for leaf in output_leaves(data).values():
            digest.update(describe(leaf, None)["hash"].encode())
    return digest.hexdigest()[:16]


def _is_array(value: Any) -> bool:
    return isinstance(value, torch.Tensor) or type(value).__name__ == "ndarray"


def _data_in(value: Any, depth: int) -> Iterator[Any]:
    if _is_array(value):
        yield value
    elif depth < _DEPTH:
        if isinstance(value, torch.nn.Module):
            value = list(value.parameters())
        elif isinstance(value, Mapping):
            value = list(value.values())
        if isinstance(value, (list, tuple)):
            for item in value:
                yield from _data_in(item, depth + 1)


def is_finite(output: Any) -> bool:
    for leaf in output_leaves(output).values():
        # Some have no arithmetic, and a vast view is more than memory holds.
        with suppress(RuntimeError, TypeError, ValueError, MemoryError):
            if isinstance(leaf, float) and not math.isfinite(leaf):
                return False
            if _is_array(leaf) and not torch.as_tensor(leaf).isfinite().all():
                return False
    return True
