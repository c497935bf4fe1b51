"""The decorator with which a user's file names its workloads."""

from __future__ import annotations

import inspect
from typing import Any, Callable

MARK = "torchrig_grid"  # the attribute that holds a marked function's values
RULES = "torchrig_rules"  # and the one that holds its tolerance and the outputs to ignore
PATHS = "__paths__"  # the entry that says where a file and its siblings lie on the host
SCALARS = (str, int, float, bool, type(None))


def workload(function: Callable[..., Any] | None = None, /, **values: Any) -> Any:
    """Mark a function that returns a step to time, or `(module, inputs[, loss[, targets]])`.

    Each keyword names a parameter of the function or an axis, and gives a value or a list of
    values. Every combination is a case. Write `pass_` for the axis `pass`. `tolerance` and
    `ignore` say how outputs are compared, unless the function has parameters of those names.
    """

    def mark(marked: Callable[..., Any]) -> Callable[..., Any]:
        taken = inspect.signature(marked).parameters
        rules = {k: v for k, v in values.items() if k in ("tolerance", "ignore") and k not in taken}
        given = {"pass" if k == "pass_" else k: v for k, v in values.items() if k not in rules}
        setattr(marked, MARK, {name: _values(name, each) for name, each in given.items()})
        setattr(marked, RULES, rules)
        return marked

    return mark if function is None else mark(function)


def is_value(value: Any) -> bool:
    """Whether an id can spell it."""
    if isinstance(value, (list, tuple)):
        return all(map(is_value, value))
    return isinstance(value, SCALARS)


def _values(name: str, given: Any) -> list[Any]:
    values = list(given) if isinstance(given, (list, tuple, range)) else [given]
    if name in ("dtype", "autocast", "layout"):
        values = [_torch_name(each) for each in values]
    if not values or not all(map(is_value, values)):
        raise TypeError(f"{name} needs a number, a text or a list of those, not {given!r}")
    return values


def _torch_name(value: Any) -> Any:
    """torch.bfloat16 means bfloat16."""
    return str(value).rpartition(".")[2] if type(value).__module__ == "torch" else value
