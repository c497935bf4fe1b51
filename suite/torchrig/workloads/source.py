"""Compile source text so that tracebacks and TorchScript can show its lines."""

from __future__ import annotations

import ast
import linecache
from collections.abc import Iterable
from typing import Any


def remember(text: str, name: str) -> None:
    linecache.cache[name] = (len(text), None, (text + "\n").splitlines(keepends=True), name)


def parse(text: str, name: str) -> ast.Module:
    remember(text, name)
    return ast.parse(text, name)


def execute(tree: ast.Module, name: str, scope: dict[str, Any]) -> None:
    exec(compile(tree, name, "exec", dont_inherit=True), scope)


def run(lines: Iterable[str], scope: dict[str, Any]) -> None:
    """Run code of `step_code`, under a name that marks its frames as ours and not the user's."""
    name = f"{__file__}:step"
    execute(ast.parse("\n".join(lines), name), name, scope)
