"""What a module of torch offers. Nothing in it is called."""

from __future__ import annotations

import ast
import dis
import inspect
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from functools import reduce
from importlib import import_module
from typing import Any

import torch

from torchrig import protocol
from torchrig.catalog.conformance import SCHEMAS

_INTERNAL = re.compile(r"_.*|.*backward.*|(cudnn|miopen|mkldnn|mps|fbgemm|thnn|slow)_.*")
_PLAIN = (bool, int, float, str, tuple, list, Enum, torch.dtype, torch.memory_format, torch.layout)
_DEPRECATION = re.compile(r"deprecat|FutureWarning", re.IGNORECASE)


def describe_api(request: protocol.DescribeApi) -> protocol.Listing:
    """A name that is not there is left out, and so are all those of a module that is not."""
    warnings.simplefilter("ignore")
    if request.module == SCHEMAS:
        return {"status": "ok", "found": list(_overloads())}
    try:
        module = torch.Tensor if request.module == "torch.Tensor" else import_module(request.module)
    except ModuleNotFoundError as error:
        if not request.module.startswith(str(error.name)):
            raise
        return {"status": "ok", "found": []}
    found = []
    for name in _public(module) if request.names is None else request.names:
        with suppress(Exception):
            found.append(_described(module, name))
    return {"status": "ok", "found": found}


def _public(module: Any) -> Iterator[str]:
    """With the members of its classes. What it only imports from elsewhere is not its own."""
    listed = getattr(module, "__all__", None)
    wrapped = vars(module).get("m", module)  # a back end's module is replaced by an object
    for name in sorted(set(listed or dir(wrapped))):
        value = getattr(module, name, None)
        origin = getattr(value, "__module__", None) or "torch"
        if name.startswith("_") or inspect.ismodule(value) or not origin.startswith("torch"):
            continue
        if listed or callable(value) or module is torch.Tensor:
            yield name
        if inspect.isclass(value) and value is not torch.Tensor and module is not torch.Tensor:
            members = (key for key, each in vars(value).items() if inspect.isfunction(each))
            yield from (f"{name}.{key}" for key in members if not key.startswith("_"))


def _described(module: Any, name: str) -> dict[str, Any]:
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        value = reduce(getattr, name.split("."), module)
    function = inspect.unwrap(value.__init__ if inspect.isclass(value) else value)
    code = function.__code__ if inspect.isfunction(function) else None
    on_sight = [str(each.message) for each in heard if _DEPRECATION.search(repr(each))]
    marked = getattr(value, "__dict__", {}).get("__deprecated__") or getattr(
        function, "__deprecated__", None
    )
    return {
        "name": name,
        "parameters": _parameters(value) if code else None,
        "raises": bool(code) and _only_raises(code) and not _is_abstract(name, code),
        "deprecated": next(iter(on_sight), None) or marked or (code and _deprecation(function)),
    }


def _parameters(value: Any) -> list[list[Any]] | None:
    """Each is a name, a kind, and a default as text or None."""
    with suppress(ValueError, TypeError):
        return [
            [each.name, each.kind.name, None if each.default is each.empty else _text(each.default)]
            for each in inspect.signature(value).parameters.values()
        ]
    return None


def _text(value: Any) -> str:
    if isinstance(value, (set, frozenset)):
        return repr(sorted(map(repr, value)))
    if callable(value) and hasattr(value, "__name__"):
        return str(value.__name__)
    is_plain = isinstance(value, _PLAIN) or value is None
    return repr(value)[:200] if is_plain else f"<{type(value).__name__}>"


def _only_raises(code: Any) -> bool:
    names = {each.opname for each in dis.get_instructions(code)}
    return "RAISE_VARARGS" in names and not any("RETURN" in e or "YIELD" in e for e in names)


def _is_abstract(name: str, code: Any) -> bool:
    return "." in name and "NotImplementedError" in code.co_names


def _deprecation(function: Any) -> str | None:
    """The text of a warning that it gives whatever its arguments."""
    if "warn" not in function.__code__.co_names:
        return None
    with suppress(OSError, SyntaxError):
        tree: Any = ast.parse(textwrap.dedent(inspect.getsource(function)))
        for statement in getattr(tree.body[0], "body", ()):
            if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
                dumped = ast.dump(statement)
                if "attr='warn'" in dumped and _DEPRECATION.search(dumped):
                    nodes = ast.walk(statement.value.args[0] if statement.value.args else statement)
                    texts = (each.value for each in nodes if isinstance(each, ast.Constant))
                    return "".join(map(str, texts)) or "it is deprecated"
            elif any(isinstance(each, (ast.Return, ast.Raise)) for each in ast.walk(statement)):
                break
    return None


def _overloads() -> Iterator[dict[str, Any]]:
    for full in sorted(torch._C._dispatch_get_all_op_names()):
        namespace, _, name = full.partition("::")
        operator, _, overload = name.partition(".")
        if namespace == "aten" and not _INTERNAL.fullmatch(operator):
            with suppress(AttributeError, RuntimeError):
                schema = getattr(getattr(torch.ops.aten, operator), overload or "default")._schema
                yield {
                    "name": f"{operator}.{overload or 'default'}",
                    "parameters": [
                        [
                            each.name,
                            "KEYWORD_ONLY" if each.kwarg_only else "POSITIONAL_OR_KEYWORD",
                            _text(each.default_value) if each.has_default_value() else None,
                        ]
                        for each in schema.arguments
                    ],
                    "raises": False,
                    "deprecated": None,
                }
