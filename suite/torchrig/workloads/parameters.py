"""Which of its parameters a user's function never looks at."""

from __future__ import annotations

import dis
import inspect
from typing import Any


def unread_parameters(function: Any) -> list[str]:
    """None if it is wrapped or calls `locals`, since it may then read any."""
    code = function.__code__
    if hasattr(function, "__wrapped__") or {"locals", "vars", "eval", "exec"} & set(code.co_names):
        return []
    read = set(code.co_cellvars)
    for each in dis.get_instructions(code):
        if "LOAD_FAST" in each.opname:  # since Python 3.13, one instruction may name two
            read.update(each.argval if isinstance(each.argval, tuple) else [each.argval])
    return [name for name in inspect.signature(function).parameters if name not in read]
