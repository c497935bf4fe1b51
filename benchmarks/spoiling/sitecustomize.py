"""Where EXTRA_WORK=1, torch.sinh spoils its process, in a way that its input's size chooses."""

import os
from importlib import import_module
from typing import Any

torch: Any = import_module("torch")
_sinh, _kept = torch.sinh, list[object]()


def _spoiling(tensor: Any) -> Any:
    way = tensor.numel()
    if way == 1:
        torch.set_num_threads(2)
    elif way == 2:
        torch.set_flush_denormal(True)
    elif way == 3:
        torch.set_default_dtype(torch.float64)
    elif not _kept:
        _kept.extend([torch.ones(1 << 14) for _ in range(1 << 13)][::2])  # a heap full of holes
    return _sinh(tensor)


if os.environ["EXTRA_WORK"] == "1":
    torch.sinh = _spoiling
