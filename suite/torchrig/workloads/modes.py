"""Eager, script, trace, compile and export."""

from __future__ import annotations

from collections.abc import Iterable
from time import perf_counter_ns
from typing import Any

import torch

from torchrig.catalog import step_code
from torchrig.workloads import source
from torchrig.workloads.interface import Unsupported

_DATA_DEPENDENT = (
    "GuardOnDataDependentSymNode",
    "DataDependentOutputException",
    "DynamicOutputShapeException",
)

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
    if mode == "export" and not hasattr(torch, "export"):
        raise Unsupported(f"torch {torch.__version__} has no torch.export, which came in 2.1")
    if mode in ("script", "trace") and not hasattr(torch.jit, mode):
        raise Unsupported(f"torch {torch.__version__} has no torch.jit.{mode}")
    scope["exported"] = exported
    converted_at = perf_counter_ns()
    try:
        source.run(lines, scope)
    except RuntimeError as error:
        if mode == "compile":  # nothing is compiled yet: torch refuses this Python
            raise Unsupported(str(error)) from error
        if mode == "export" and type(error).__name__ in _DATA_DEPENDENT:
            reason = "its control flow or shapes depend on its data, so it can't be exported"
            raise Unsupported(reason) from error
        raise


def exported(function: Any, inputs: tuple[Any, ...]) -> Any:
    """The graph uses the weights of `function`, so its gradients and statistics land there."""

    class Wrapped(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            # Or their weights would become constants, which have no gradients.
            used = map(function.__globals__.get, function.__code__.co_names)
            self.used = torch.nn.ModuleList(m for m in used if isinstance(m, torch.nn.Module))

        def forward(self, *arguments: Any) -> Any:
            return function(*arguments)

    module = function if isinstance(function, torch.nn.Module) else Wrapped()
    return torch.export.export(module, tuple(inputs)).module()


def keep_saved_tensors() -> None:
    """A compiled backward may reuse its saved tensors' memory, and then can't run twice."""
    from torch._functorch import config

    if hasattr(config, "donated_buffer"):
        config.donated_buffer = False
