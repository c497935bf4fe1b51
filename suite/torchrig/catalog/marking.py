"""The decorator with which a user's file names its workloads."""

from __future__ import annotations

from typing import Any, Callable

MARK = "torchrig_grid"  # the attribute that holds a marked function's values
PATHS = "__paths__"  # the entry that says where a file and its siblings lie on the host
SCALARS = (str, int, float, bool, type(None))


def workload(function: Callable[..., Any] | None = None, /, **values: Any) -> Any:
    """Mark a function that returns a step to time, or `(module, inputs[, loss[, targets]])`.

    Each keyword names a parameter of the function or an axis, and gives a value or a list of
    values. Every combination is a case. Write `pass_` for the axis `pass`.
    """
    grid = {"pass" if name == "pass_" else name: _values(name, v) for name, v in values.items()}

    def mark(marked: Callable[..., Any]) -> Callable[..., Any]:
        setattr(marked, MARK, grid)
        return marked

    return mark if function is None else mark(function)


def _values(name: str, given: Any) -> list[Any]:
    values = list(given) if isinstance(given, (list, tuple, range)) else [given]
    if name in ("dtype", "autocast", "layout"):
        values = [_torch_name(each) for each in values]
    if not values or not all(isinstance(each, SCALARS) for each in values):
        raise TypeError(f"{name} needs a number, a text or a list of those, not {given!r}")
    return values


def _torch_name(value: Any) -> Any:
    """torch.bfloat16 means bfloat16."""
    return str(value).rpartition(".")[2] if type(value).__module__ == "torch" else value
