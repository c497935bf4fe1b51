"""The variables that a function, class or object can name: how a step reaches its state."""

from __future__ import annotations

import dis
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

CODE = (FunctionType, MethodType, partial, ModuleType, type, staticmethod, classmethod, property)
_LIBRARIES = ("torch", "torchvision", "numpy", "torchrig", "_pytest", "pluggy")
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")


def named_by(value: Any) -> Iterator[tuple[str, Any]]:
    """Libraries' own variables are left out. Code is given too, for what it names in turn."""
    if isinstance(value, partial):
        yield from (("function", value.func), *value.keywords.items())
        yield from ((f"args[{place}]", each) for place, each in enumerate(value.args))
    elif isinstance(value, MethodType):
        yield from (("self", value.__self__), ("function", value.__func__))
    elif isinstance(value, (staticmethod, classmethod)):
        yield "function", value.__func__
    elif isinstance(value, FunctionType):
        if wrapped := vars(value).get("__wrapped__"):
            yield "function", wrapped
        if not is_library(value.__globals__.get("__name__", "")):
            yield from _variables_of(value)
    elif isinstance(value, type):
        for kind in (kind for kind in value.__mro__ if not is_library(kind.__module__)):
            for name, each in vars(kind).items():
                if isinstance(each, CODE) or not name.startswith(("__", "_abc_")):
                    yield f"{kind.__name__}.{name}", each
    elif isinstance(value, torch.nn.Module):
        for module in value.modules():
            yield "class", type(module)
            for name in _HOOKS:
                yield from (("hook", hook) for hook in vars(module).get(name, {}).values())
    else:
        yield "class", type(value)


def _variables_of(function: FunctionType) -> Iterator[tuple[str, Any]]:
    code, scope = function.__code__, function.__globals__
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # it is not bound yet
            yield name, cell.cell_contents
    defaults = function.__defaults__ or ()
    yield from zip(code.co_varnames[code.co_argcount - len(defaults) :], defaults)
    yield from (function.__kwdefaults__ or {}).items()
    global_names, names = _names_in(code)
    for name in filter(scope.__contains__, global_names):
        yield name, scope[name]
        if isinstance(scope[name], ModuleType) and not is_library(scope[name].__name__):
            attributes = vars(scope[name]).items()
            yield from ((f"{name}.{key}", each) for key, each in attributes if key in names)


@lru_cache(maxsize=None)
def _names_in(code: CodeType) -> tuple[list[str], set[str]]:
    """The globals that it and the functions in it use, and those together with all attributes."""
    used = [each.argval for each in dis.get_instructions(code) if "GLOBAL" in each.opname]
    names = set(code.co_names)
    for inner in (each for each in code.co_consts if isinstance(each, CodeType)):
        used += _names_in(inner)[0]
        names |= _names_in(inner)[1]
    return used, names


@lru_cache(maxsize=None)
def is_library(module: str) -> bool:
    top = str(module).partition(".")[0]
    if top in _LIBRARIES or top in sys.builtin_module_names:
        return True
    file = getattr(sys.modules.get(top), "__file__", None) or ""
    return file.startswith(sysconfig.get_path("stdlib")) and "-packages" not in file
