"""Eager, script, trace and compile."""

from __future__ import annotations

from collections.abc import Iterable
from time import perf_counter_ns
from typing import Any

import torch

from torchrig.catalog import step_code
from torchrig.workloads import source
from torchrig.workloads.interface import Unsupported

converted_at = 0  # when this process, which holds one case, began to leave eager mode


def in_mode(function: Any, mode: str, inputs: tuple[Any, ...]) -> Any:
    """`function` is a function or a module, and `inputs` an example of its arguments."""
    scope = {"torch": torch, "function": function, "inputs": inputs}
    convert(step_code.conversion("function", mode, "inputs"), mode, scope)
    return scope["function"]


def convert(lines: Iterable[str], mode: str, scope: dict[str, Any]) -> None:
    """Run the `lines` that leave eager mode, if this torch can."""
    global converted_at
    if mode == "eager":
        return
    if mode != "compile" and not hasattr(torch.jit, mode):
        raise Unsupported(f"torch {torch.__version__} has no torch.jit.{mode}")
    converted_at = perf_counter_ns()
    try:
        source.run(lines, scope)
    except RuntimeError as error:
        if mode == "compile":  # nothing is compiled yet: torch refuses this Python
            raise Unsupported(str(error)) from error
        raise


def keep_saved_tensors() -> None:
    """A compiled backward may reuse its saved tensors' memory, and then can't run twice."""
    from torch._functorch import config

    if hasattr(config, "donated_buffer"):
        config.donated_buffer = False
