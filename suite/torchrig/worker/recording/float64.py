"""Run a step as it is written, but with every floating-point operator in float64."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from torchrig.worker.recording.leaves import dtype_name
from torchrig.workloads.inputs import map_tensors, tensors_in

_WIDER = {
    **dict.fromkeys((torch.float32, torch.float16, torch.bfloat16), torch.float64),
    torch.complex64: torch.complex128,
}
# A draw in float64 would take other numbers from the generator.
_DRAWS = re.compile(r"(rand|randn|normal|uniform|exponential|cauchy|log_normal)(_|_like)?")
# Operators that round. Others, such as max and eq, must see their inputs exactly.
_ROUNDS = re.compile(
    r"mm$|mv$|dot|conv|sum|mean|var|std|norm|softmax|attention|linalg|fft|rnn|lstm|dist|loss|pool2d"
    r"|^(add|sub|rsub|mul|div|exp|log|pow|sin|cos|tan|erf|gelu|silu|sigmoid|r?sqrt|lerp|upsample)"
)
_SELECTS = re.compile(r"max_pool")


class Float64(TorchDispatchMode):
    """With a `jitter`, each input of an operator that rounds is moved by up to that share.

    That shows how far rounding can move each output. The opposite jitter moves each the other
    way, so one of the two takes any ReLU or comparison across an edge that it is close to.
    `dtypes` are those that the step would have computed in.
    """

    def __init__(self, jitter: float) -> None:
        super().__init__()
        self.dtypes: set[str] = set()
        self._jitter = jitter
        self._generator = torch.Generator().manual_seed(0)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler for this, which takes seconds

    def widen(self, state: Iterable[Any]) -> None:
        """In place, and so that tensors which share memory still do."""
        storages: dict[tuple[int, Any], Any] = {}
        tensors = [each for each in state if isinstance(each, torch.Tensor)]
        before = [tensor.detach() for tensor in tensors]  # held, so that no address is used again
        for tensor, old in zip(tensors, before):
            if tensor.dtype in _WIDER and tensor.layout == torch.strided:
                key = old.untyped_storage().data_ptr(), old.dtype
                if key not in storages:
                    storages[key] = self._wider(old.new_empty(0).set_(old.untyped_storage()))
                tensor.data = storages[key].as_strided(
                    old.shape, old.stride(), old.storage_offset()
                )

    @contextmanager
    def running(self) -> Iterator[None]:
        """Autocast leaves float64 alone, so its dtype is noted as it is entered."""
        enter = torch.autocast.__enter__

        def noted(context: Any) -> Any:
            if context._enabled:
                self.dtypes.add(dtype_name(context.fast_dtype))
            return enter(context)

        torch.autocast.__enter__ = noted
        try:
            with self:
                yield
        finally:
            torch.autocast.__enter__ = enter

    def __torch_dispatch__(
        self, operator: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = operator.overloadpacket.__name__, kwargs or {}
        schema = operator._schema
        if _DRAWS.fullmatch(name):
            return self._drawn(operator, args, kwargs)
        if name == "lift_fresh":  # what torch.tensor() made
            return self._wider(args[0])
        if not schema.is_mutable and any(each.alias_info for each in schema.returns):
            return operator(*args, **kwargs)  # a view
        jitters = self._jitter and _ROUNDS.search(name) and not _SELECTS.search(name)
        written = {each.name for each in schema.arguments if each.alias_info}
        written |= {"running_mean", "running_var"}  # batch norm does not declare them

        def prepared(key: str, value: Any) -> Any:
            if key in written:
                return value
            value = tree_map(self._wider, value)
            return map_tensors(self._jittered, value) if jitters else value

        args = [prepared(each.name, value) for each, value in zip(schema.arguments, args)]
        result = operator(*args, **{key: prepared(key, value) for key, value in kwargs.items()})
        return result if schema.is_mutable else map_tensors(self._wider, result)

    def _drawn(self, operator: Any, args: Any, kwargs: Any) -> Any:
        narrowed = partial(map_tensors, lambda t: t.float() if t.dtype == torch.float64 else t)
        result = operator(*narrowed(args), **kwargs)
        return (
            tensors_in(args)[0].copy_(result)
            if operator._schema.is_mutable
            else self._wider(result)
        )

    def _wider(self, value: Any) -> Any:
        dtype = value.dtype if isinstance(value, torch.Tensor) else value
        if not isinstance(dtype, torch.dtype) or dtype not in _WIDER:
            return value
        self.dtypes.add(dtype_name(dtype))
        return _WIDER[dtype] if dtype is value else value.to(_WIDER[dtype])

    def _jittered(self, tensor: Any) -> Any:
        if tensor.dtype not in _WIDER.values() or tensor.layout != torch.strided:
            return tensor
        noise = torch.empty(tensor.shape).uniform_(-0.5, 0.5, generator=self._generator)
        noise += noise.sign() / 2  # never near 0: one value, such as a row's sum, may move many
        return torch.addcmul(tensor, tensor, noise.to(tensor.device), value=self._jitter)
