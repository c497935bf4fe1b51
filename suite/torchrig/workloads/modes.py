"""Eager, script, trace and compile."""

from __future__ import annotations

from time import perf_counter_ns
from typing import Any

import torch

from torchrig.workloads.interface import Unsupported

converted_at = 0  # when this process, which holds one case, began to leave eager mode


def in_mode(function: Any, mode: str, inputs: tuple[Any, ...]) -> Any:
    """`function` is a function or a module, and `inputs` an example of its arguments."""
    global converted_at
    if mode == "eager":
        return function
    converted_at = perf_counter_ns()
    if mode == "compile":
        try:
            return torch.compile(function)
        except RuntimeError as error:  # nothing is compiled yet: torch refuses this Python
            raise Unsupported(str(error)) from error
    if not hasattr(torch.jit, mode):
        raise Unsupported(f"torch {torch.__version__} has no torch.jit.{mode}")
    if mode == "script":
        return torch.jit.script(function)
    return torch.jit.trace(function, inputs, check_trace=False, strict=False)


def keep_saved_tensors() -> None:
    """A compiled backward may reuse its saved tensors' memory, and then can't run twice."""
    from torch._functorch import config

    if hasattr(config, "donated_buffer"):
        config.donated_buffer = False
