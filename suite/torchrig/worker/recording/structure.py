"""Take a value apart into leaves, each under the path that Python would spell for it."""

from __future__ import annotations

import array
import dis
import enum
import io
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

MOST_PARTS = 200_000  # of one output or one variable, where a long list of numbers is one part
_DEEPEST = 100
_SHORT = 16  # items; a longer list of numbers is packed into one array
_PLAIN = (type(None), bool, int, float, complex, str, bytes, bytearray, memoryview, array.array)
# Their text says all that they hold.
_SPELT_MODULES = ("datetime", "decimal", "fractions", "pathlib", "uuid")
_SPELT = (range, slice, enum.Enum, torch.dtype, torch.device, torch.layout, torch.memory_format)
_LIBRARIES = ("torch", "torchvision", "numpy", "torchrig")
_MODULE_INTERNALS = frozenset(vars(torch.nn.Module()))


@dataclass(frozen=True)
class Spelt:
    """A value that is compared by this text."""

    text: str


@dataclass(frozen=True)
class Unreadable:
    why: str


class _TooLarge(Exception):
    pass


def output_leaves(output: Any) -> dict[str, Any]:
    """Everything in it. What can't be looked into is Unreadable."""
    return _Walk(is_state=False).leaves("output", output)


def state_leaves(variables: Mapping[str, Any]) -> dict[str, Any]:
    """The data that those variables hold. The insides of libraries' objects are left out."""
    leaves: dict[str, Any] = {}
    for name, value in variables.items():
        leaves.update(_Walk(is_state=True).leaves("output_" if name == "output" else name, value))
    return leaves


def reachable(variables: Mapping[str, Any]) -> dict[str, Any]:
    """Those variables, and the ones that the functions among them can name."""
    found: dict[str, Any] = {}
    waiting, seen = deque(variables.items()), set()
    while waiting:
        name, value = waiting.popleft()
        if name.startswith("__") or (name, id(value)) in seen:
            continue
        seen.add((name, id(value)))
        if not isinstance(value, (FunctionType, MethodType, partial, ModuleType, type)):
            # Two functions may each have a variable of that name.
            while name in found:
                name += "'"
            found[name] = value
        waiting.extend(_named_by(value))
    return found


def _named_by(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, partial):
        yield from (("function", value.func), *value.keywords.items())
        yield from ((f"argument{place}", each) for place, each in enumerate(value.args))
    elif isinstance(value, MethodType):
        yield from (("self", value.__self__), ("function", value.__func__))
    elif isinstance(value, FunctionType):
        if wrapped := vars(value).get("__wrapped__"):
            yield "function", wrapped
        if not _is_library(value.__globals__.get("__name__", "")):
            yield from _variables_of(value)
    elif not isinstance(value, type) and not _is_library(type(value).__module__):
        for name in ("__call__", "forward"):
            yield name.strip("_"), getattr(type(value), name, type)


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
        if isinstance(scope[name], ModuleType) and not _is_library(scope[name].__name__):
            yield from ((key, each) for key, each in vars(scope[name]).items() if key in names)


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
def _is_library(module: str) -> bool:
    top = str(module).partition(".")[0]
    if top in _LIBRARIES or top in sys.builtin_module_names:
        return True
    file = getattr(sys.modules.get(top), "__file__", None) or ""
    return file.startswith(sysconfig.get_path("stdlib")) and "-packages" not in file


class _Walk:
    def __init__(self, is_state: bool) -> None:
        self._is_state, self._parts = is_state, 0
        self._found: dict[str, Any] = {}
        # By id. In an output only the containers on the way here, so that sharing makes no
        # difference. In state all, or objects that refer to each other would be walked for ever.
        self._entered: dict[int, Any] = {}

    def leaves(self, path: str, value: Any) -> dict[str, Any]:
        try:
            self._visit(path, value, 0)
        except _TooLarge:
            return {path: Unreadable(f"it has more than {MOST_PARTS:,} parts or {_DEEPEST} levels")}
        return self._found

    def _visit(self, path: str, value: Any, depth: int) -> None:
        self._parts += 1
        if self._parts > MOST_PARTS or depth > _DEEPEST:
            raise _TooLarge
        if id(value) in self._entered:
            if not self._is_state:
                self._found[path] = Spelt("a container that holds it")
            return
        try:
            parts = self._take_apart(value)
        except Exception as error:
            parts = Unreadable(f"{type(error).__name__} while reading it: {error}")
        if not isinstance(parts, _Parts):
            self._found[path] = parts
            if self._is_state and _has_gradient(value):
                self._visit(f"{path}.grad", value.grad, depth + 1)
            return
        if not parts and not self._is_state:
            self._found[path] = Spelt("empty")
        self._entered[id(value)] = value
        for suffix, part in parts:
            self._visit(path + suffix, part, depth + 1)
        if not self._is_state:
            del self._entered[id(value)]

    def _take_apart(self, value: Any) -> Any:
        """_Parts, or a leaf."""
        if isinstance(value, _SPELT) or type(value).__module__.partition(".")[0] in _SPELT_MODULES:
            return Spelt(repr(value))
        if isinstance(value, (*_PLAIN, Spelt, Unreadable)):
            return value
        if isinstance(value, torch.Tensor):
            hollow = value.is_meta or torch.nn.parameter.is_lazy(value)
            return _Parts() if hollow and self._is_state else _tensor_parts(value)
        if hasattr(type(value), "__array_interface__") and "numpy" in sys.modules:
            return _array_parts(sys.modules["numpy"].asarray(value))
        if isinstance(value, (set, frozenset)):
            return Spelt("{" + ", ".join(sorted(map(repr, value))) + "}")
        if isinstance(value, Mapping):
            return _by_key(value)
        if isinstance(value, (list, tuple, deque)):
            return _by_place(value)
        if isinstance(value, (io.BytesIO, io.StringIO)):
            return _Parts() if self._is_state else value.getvalue()
        if isinstance(value, torch.nn.Module):
            return _module_parts(value) if self._is_state else _by_key(value.state_dict())
        if isinstance(value, torch.optim.Optimizer):
            return _optimizer_parts(value)
        return self._object_parts(value)

    def _object_parts(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, (type, FunctionType, MethodType, ModuleType, type(len))):
            return _Parts() if self._is_state else Spelt(value.__name__)
        if self._is_state and _is_library(kind.__module__) and kind.__name__ != "SimpleNamespace":
            return _Parts()
        if hasattr(kind, "to_dict") and kind.__module__.startswith("pandas"):
            return _by_key(value.to_dict())
        slots = [name for each in kind.__mro__ for name in _slots(each) if hasattr(value, name)]
        attributes = {**getattr(value, "__dict__", {}), **{k: getattr(value, k) for k in slots}}
        if isinstance(value, BaseException):
            attributes["args"] = value.args
        if attributes or self._is_state:
            return _by_key(attributes)
        return Unreadable(f"a {kind.__name__} can't be looked into")


class _Parts(list):  # type: ignore[type-arg]  # Python 3.8 can't subscript it
    """Pairs of what follows in a path, and the value there."""


def _slots(kind: type) -> list[str]:
    names = vars(kind).get("__slots__", ())
    return [name for name in ([names] if isinstance(names, str) else names) if name[:2] != "__"]


def _has_gradient(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad and value.is_leaf


def _by_key(mapping: Mapping[Any, Any]) -> _Parts:
    def suffix(key: Any) -> str:
        dotted = isinstance(key, str) and key.replace(".", "_").isidentifier()
        return f".{key}" if dotted else f"[{key!r}]"

    parts = _Parts((suffix(key), value) for key, value in mapping.items())
    if len({name for name, _ in parts}) < len(parts):  # keys that print alike, such as tensors
        return _by_place(list(mapping.items()))  # type: ignore[no-any-return]
    return parts


def _by_place(items: Any) -> Any:
    # torch's own tuples gained their fields in some release, so they go by place in all.
    if hasattr(items, "_fields") and type(items).__module__ != "torch.return_types":
        return _by_key(dict(zip(items._fields, items)))
    kinds = set(map(type, items))
    if len(items) > _SHORT and kinds in ({float}, {int}):
        with suppress(OverflowError):
            return array.array("d" if kinds == {float} else "q", items)
    if len(items) > MOST_PARTS // 2 and kinds <= {str, bool, int, type(None)}:
        return Spelt(repr(list(items)))
    return _Parts((f"[{place}]", item) for place, item in enumerate(items))


def _array_parts(values: Any) -> Any:
    if values.dtype.names:
        return _by_key({name: values[name] for name in values.dtype.names})
    if values.dtype.kind in "biufc":
        return values
    plain = values.astype(str) if values.dtype.kind in "mM" else values
    return _Parts([("", plain.tolist())])


def _tensor_parts(tensor: Any) -> Any:
    """A dense tensor is a leaf."""
    if tensor.is_nested:
        return _by_place(tensor.detach().unbind())
    if hasattr(tensor, "__tensor_flatten__"):  # a subclass that wraps others
        return _by_key({name: getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]})
    if tensor.layout == torch.strided or tensor.is_mkldnn:
        return tensor
    sparse = (tensor if tensor.is_sparse else tensor.to_sparse_coo()).detach().coalesce()
    form = Spelt(f"{tensor.layout} of shape {list(tensor.shape)}")
    return _by_key({"layout": form, "indices": sparse.indices(), "values": sparse.values()})


def _module_parts(module: Any) -> _Parts:
    """By torch's names, and whatever else the classes of the user keep."""
    found = {**dict(module.named_parameters()), **dict(module.named_buffers())}
    for prefix, each in module.named_modules():
        own = not _is_library(type(each).__module__)
        for name, value in vars(each).items():
            if name not in _MODULE_INTERNALS and (own or isinstance(value, torch.Tensor)):
                found[f"{prefix}.{name}".lstrip(".")] = value
    # torch.compile puts a module around the one that it is given.
    return _Parts((f".{name}".replace("._orig_mod", ""), value) for name, value in found.items())


def _optimizer_parts(optimizer: Any) -> _Parts:
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    state = [optimizer.state.get(weight, {}) for weight in weights]
    rates = [group.get("lr") for group in optimizer.param_groups]
    return _by_key({"state": state, "lr": rates, "params": weights})
