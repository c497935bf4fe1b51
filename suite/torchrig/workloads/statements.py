"""A user's setup and statement as a step."""

from __future__ import annotations

import ast
import symtable
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any, Mapping

import torch

from torchrig.workloads import source
from torchrig.workloads.interface import Request, Step
from torchrig.workloads.modes import in_mode

_MODULE, _FUNCTION, _VALUE = "statement_", "statement_", "value_"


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
    # A real module, since dataclasses and pickle look classes up by theirs.
    scope = vars(sys.modules.setdefault(_MODULE, ModuleType(_MODULE)))
    scope.update(request.params, torch=torch, device=request.device)
    source.execute(source.parse(request.definition["setup"], "<setup>"), "<setup>", scope)
    inputs = _Bound(scope)
    source.execute(_as_function(request.definition["stmt"]), "<stmt>", scope)
    function, mode = scope[_FUNCTION], request.axes.get("mode", "eager")
    return Step(in_mode(function, mode, ()), inputs, eager=None if mode == "eager" else function)


def _as_function(text: str) -> ast.Module:
    """Wrap the statement in a function that shares the setup's names and returns its value."""
    body = source.parse(text, "<stmt>").body
    _return_last_value(body)
    symbols = symtable.symtable(text, "<stmt>", "exec").get_symbols()
    assigned = [s.get_name() for s in symbols if s.is_assigned() and not s.is_annotated()]
    tree: Any = ast.parse(f"def {_FUNCTION}(): pass")
    tree.body[0].body = ([ast.Global(assigned)] if assigned else []) + body
    module: ast.Module = ast.fix_missing_locations(tree)
    return module


def _return_last_value(body: list[ast.stmt]) -> None:
    last = body[-1] if body else None
    if isinstance(last, ast.Expr):
        body[-1] = ast.copy_location(ast.Return(last.value), last)
    elif isinstance(last, ast.Assign):
        last.targets.append(ast.Name(_VALUE, ast.Store()))
        body.append(ast.copy_location(ast.Return(ast.Name(_VALUE, ast.Load())), last))
    elif isinstance(last, ast.AugAssign) and isinstance(last.target, ast.Name):
        body.append(ast.copy_location(ast.Return(ast.Name(last.target.id, ast.Load())), last))
    elif isinstance(last, (ast.With, ast.If)):
        _return_last_value(last.body)
        _return_last_value(getattr(last, "orelse", []))
