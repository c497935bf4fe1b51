"""A user's setup and statement as a step."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from copy import deepcopy
from types import ModuleType
from typing import Any, Mapping

import torch

from torchrig.catalog import step_code
from torchrig.workloads import source
from torchrig.workloads.interface import Request, Step, Unsupported
from torchrig.workloads.modes import in_mode

_MODULE, _FUNCTION = "statement_", "statement_"


class _Bound(Mapping[str, Any]):
    """What the setup's names stand for now: `x = x.half()` changes an input as `x += 1` does."""

    def __init__(self, scope: dict[str, Any]) -> None:
        self._scope, self._names = scope, [name for name in scope if not name.startswith("__")]

    def __getitem__(self, name: str) -> Any:
        return self._scope.get(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def build(request: Request) -> Step:
    if request.axes.get("mode") == "export":
        raise Unsupported("a statement has no module and inputs to export: use a Python file")
    # A real module, since dataclasses and pickle look classes up by theirs.
    scope = vars(sys.modules.setdefault(_MODULE, ModuleType(_MODULE)))
    scope.update(deepcopy(request.params), torch=torch, device=request.device)
    source.execute(source.parse(request.definition["setup"], "<setup>"), "<setup>", scope)
    inputs = _Bound(scope)
    source.remember(request.definition["stmt"], "<stmt>")
    tree = step_code.statement_function(request.definition["stmt"], _FUNCTION)
    source.execute(tree, "<stmt>", scope)
    function, mode = scope[_FUNCTION], request.axes.get("mode", "eager")
    return Step(in_mode(function, mode, ()), inputs, state=scope)
