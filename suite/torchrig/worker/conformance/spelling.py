"""One of OpInfo's calls as a line of plain torch, with its tensors set aside by name."""

from __future__ import annotations

import math
import numbers
from contextlib import suppress
from functools import reduce
from itertools import chain, count
from typing import Any, Callable

import torch
from torch.overrides import TorchFunctionMode, resolve_name

_CONSTANTS = (torch.dtype, torch.layout, torch.memory_format)
_SPARSE = {torch.sparse_coo: "to_sparse()", torch.sparse_csr: "to_sparse_csr()"}
_TAKEN = ("device", "input", "result", "output", "upstream", "function", "size")


class Unspellable(Exception):
    """An argument has no literal, as a function has none."""


class Speller(TorchFunctionMode):
    """It spells one call. As a mode it hears the calls that a wrapper of OpInfo's makes."""

    def __init__(self) -> None:
        super().__init__()
        self.inputs: dict[str, Any] = {}
        self._known: dict[int, tuple[str, Any]] = {}  # with the value, so that its id stays its own
        self._names = chain("xyzw", (f"x{number}" for number in count(5)))

    def call(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> str:
        kwargs = {key: each for key, each in kwargs.items() if not callable(each)}
        for root, prefix in ((torch, "torch"), (torch.Tensor, "torch.Tensor")):
            with suppress(AttributeError):
                if reduce(getattr, name.split("."), root) is function:
                    return self._spelt(f"{prefix}.{name}", args, kwargs)
        self._spelt(name, args, {k: v for k, v in kwargs.items() if isinstance(v, torch.Tensor)})
        with self:
            result = function(*args, **kwargs)
        if id(result) not in self._known:
            raise Unspellable(name)
        return self._known[id(result)][0]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        own = getattr(func, "__name__", "")
        name, text = resolve_name(func) or f"torch.{own}" * (vars(torch).get(own) is func), None
        name = f"torch.ops.{name}" if name.startswith("aten.") else name
        if name.startswith("torch.") and name != "torch.Tensor.__bool__":
            with suppress(Unspellable):
                text = self._spelt(name, args, kwargs or {})
        result = func(*args, **(kwargs or {}))
        self._known.pop(id(result), None)
        if text:
            self._known[id(result)] = text, result
            for index, each in enumerate(result if isinstance(result, (tuple, list)) else ()):
                self._known[id(each)] = f"{text}[{index}]", each
        return result

    def _spelt(self, name: str, args: Any, kwargs: Any) -> str:
        words = [*map(self._word, args), *(f"{k}={self._word(v, k)}" for k, v in kwargs.items())]
        if name.startswith("torch.Tensor.") and args and isinstance(args[0], torch.Tensor):
            name = f"{words.pop(0)}.{name[len('torch.Tensor.') :]}"
        if name.endswith(".__get__"):
            return name[: -len(".__get__")]
        return f"{name.replace('torch.nn.functional.', 'F.')}({', '.join(words)})"

    def _word(self, value: Any, keyword: str = "") -> str:
        if isinstance(value, torch.Tensor):
            return self._tensor(value, keyword)
        if isinstance(value, torch.device) or (isinstance(value, str) and value == "cpu"):
            return "device"
        if value is None or value is Ellipsis or isinstance(value, (bool, str, *_CONSTANTS)):
            return repr(value)
        if isinstance(value, numbers.Integral):
            return str(int(value))
        if isinstance(value, numbers.Real):
            return repr(float(value)) if math.isfinite(value) else f"float('{float(value)}')"
        if isinstance(value, numbers.Complex):
            return f"complex({self._word(value.real)}, {self._word(value.imag)})"
        if isinstance(value, slice):
            return f"slice({', '.join(map(self._word, (value.start, value.stop, value.step)))})"
        if isinstance(value, (list, tuple)):
            inner = ", ".join(map(self._word, value))
            return (
                f"[{inner}]" if isinstance(value, list) else f"({inner}{',' * (len(value) == 1)})"
            )
        raise Unspellable(type(value).__name__)

    def _tensor(self, tensor: Any, keyword: str) -> str:
        if id(tensor) not in self._known:
            if tensor.is_meta or tensor.layout not in (torch.strided, *_SPARSE):
                raise Unspellable(str(tensor.layout))
            is_free = keyword and keyword not in (*_TAKEN, *self.inputs) and len(keyword) > 1
            name = keyword if is_free else next(self._names)
            self.inputs[name] = tensor.to_dense().clone()
            suffix = f".{_SPARSE[tensor.layout]}" if tensor.layout in _SPARSE else ""
            self._known[id(tensor)] = name + suffix, tensor
        return self._known[id(tensor)][0]
