"""Take a value apart into leaves, each under the path that Python would spell for it."""

from __future__ import annotations

import array
import enum
import io
import queue
import sys
from collections import deque
from collections.abc import ItemsView, KeysView, Mapping, ValuesView
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType, MethodType, ModuleType
from typing import Any

import torch

from torchrig.worker.recording.variables import CODE, is_library, named_by

MOST_PARTS = 200_000  # of one output or one variable, where a long list of numbers is one part
_DEEPEST = 100
_SHORT = 16  # items; a longer list of numbers is packed into one array
_PLAIN = (type(None), bool, int, float, complex, str, bytes, bytearray, memoryview, array.array)
# Their text says all that they hold.
_SPELT_MODULES = ("datetime", "decimal", "fractions", "pathlib", "uuid")
_SPELT = (
    range,
    slice,
    enum.Enum,
    torch.dtype,
    torch.device,
    torch.layout,
    torch.memory_format,
    torch.finfo,
    torch.iinfo,
)
_NO_DATA_MODULES = ("logging", "threading", "_thread")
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
    """The data in those variables, and in those that any code among it can name."""
    leaves: dict[str, Any] = {}
    waiting, names = deque(variables.items()), {"output"}
    seen: dict[tuple[str, int], Any] = {}  # the values are held, so that no id is used again
    while waiting:
        name, value = waiting.popleft()
        key = "" if isinstance(value, CODE) else name, id(value)
        if name.startswith("__") or key in seen:
            continue
        seen[key] = value
        if isinstance(value, CODE):
            waiting.extend(named_by(value))
            continue
        while name in names:  # two functions may each have a variable of that name
            name += "'"
        names.add(name)
        walk = _Walk(is_state=True)
        leaves.update(walk.leaves(name, value))
        waiting.extend(walk.named)
    return leaves


class _Walk:
    def __init__(self, is_state: bool) -> None:
        self._is_state, self._parts = is_state, 0
        self._found: dict[str, Any] = {}
        self.named: list[tuple[str, Any]] = []  # by the code that state holds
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
            if isinstance(value, torch.Tensor):
                has_gradient = self._is_state and value.requires_grad and value.is_leaf
                for suffix, part in [
                    *([(".grad", value.grad)] if has_gradient else []),
                    *_attributes(value),
                ]:
                    self._visit(path + suffix, part, depth + 1)
            return
        if not parts and not self._is_state:
            self._found[path] = Spelt("empty")
        if self._is_state and not isinstance(value, (dict, list, tuple)):
            self.named += named_by(value)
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
        if type(value).__name__ == "MaskedArray":
            return _by_key(
                {"data": value.filled(0), "mask": sys.modules["numpy.ma"].getmaskarray(value)}
            )
        if hasattr(type(value), "__array_interface__") and "numpy" in sys.modules:
            return _array_parts(sys.modules["numpy"].asarray(value))
        if isinstance(value, (set, frozenset, KeysView)):
            return Spelt("{" + ", ".join(sorted(map(repr, value))) + "}")
        if isinstance(value, Mapping):
            return _Parts([*_by_key(value), *_attributes(value)])
        if isinstance(value, (list, tuple, deque)):
            return _by_place(value)
        if isinstance(value, (ValuesView, ItemsView, queue.Queue)):
            return _by_place(list(value.queue if isinstance(value, queue.Queue) else value))
        if isinstance(value, (io.BytesIO, io.StringIO)):
            return _Parts() if self._is_state else value.getvalue()
        if isinstance(value, torch.nn.Module):
            if self._is_state:
                return _module_parts(value)
            layers = Spelt(" ".join(type(each).__name__ for each in value.modules()))
            return _Parts([(".modules()", layers), *_by_key(value.state_dict())])
        if isinstance(value, torch.optim.lr_scheduler.LRScheduler):
            return _by_key({"last_epoch": vars(value).get("last_epoch")})
        if isinstance(value, torch.Generator) and not self._is_state:
            return value.get_state()
        if type(value).__name__ == "GradScaler":
            return _by_key({"_scale": vars(value).get("_scale")})
        if isinstance(value, torch.optim.Optimizer):
            return _optimizer_parts(value)
        return self._object_parts(value)

    def _object_parts(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, (type, FunctionType, MethodType, ModuleType, type(len))):
            return _Parts() if self._is_state else Spelt(value.__name__)
        if kind.__module__ in _NO_DATA_MODULES:
            return _Parts()
        if self._is_state and is_library(kind.__module__) and kind.__name__ != "SimpleNamespace":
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


def _attributes(container: Any) -> _Parts:
    """What a tensor, or a subclass of a container, holds beside its elements."""
    keys = container if isinstance(container, Mapping) else ()
    every = getattr(container, "__dict__", {}).items()
    return _by_key({k: v for k, v in every if k[:1] != "_" and v is not None and k not in keys})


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
        own = not is_library(type(each).__module__)
        found[f"{prefix}.training".lstrip(".")] = vars(each).get("training")
        for name, value in vars(each).items():
            if name not in _MODULE_INTERNALS and (own or isinstance(value, torch.Tensor)):
                found[f"{prefix}.{name}".lstrip(".")] = value
    # torch.compile puts a module around the one that it is given.
    return _Parts((f".{name}".replace("._orig_mod", ""), value) for name, value in found.items())


def _optimizer_parts(optimizer: Any) -> _Parts:
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    state = [optimizer.state.get(weight, {}) for weight in weights]
    groups = [{"lr": each.get("lr"), "params": each["params"]} for each in optimizer.param_groups]
    return _by_key({"state": state, "param_groups": groups})
