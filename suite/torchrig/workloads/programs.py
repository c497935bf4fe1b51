"""A case as one module with its loss inside, for a device that compiles whole programs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable

import torch
from torch.utils._pytree import tree_map

from torchrig.catalog.suggestions import suggestion
from torchrig.workloads import models, operators
from torchrig.workloads.inputs import place
from torchrig.workloads.interface import Model, Request, Unsupported

# PopTorch would narrow the others without a word, and the time would be that of another case.
_DTYPES = ("float32", "float16", "int32")


@dataclass(frozen=True)
class Program:
    """`inputs` are one micro-batch, and `fixed` is what other devices hash for the same case.

    `layers` is the module whose parts a pipeline can name.
    """

    module: Any
    inputs: tuple[Any, ...]
    fixed: Any
    work: dict[str, float]
    training: bool = False
    layers: Any = None

    def layer(self, name: str) -> Any:
        known = dict(self.layers.named_modules()) if self.layers is not None else {}
        dotted = name.replace("/", ".")
        if dotted not in known:
            hint = suggestion(dotted, filter(None, known))
            raise Unsupported(f"there is no layer '{name}' to split at. {hint}".rstrip())
        return known[dotted]


class _Whole(torch.nn.Module):
    """Outputs gain a first dimension, along which the device joins those of its micro-batches."""

    def __init__(self, inner: Any, inputs: int, loss: Callable[..., Any] | None = None) -> None:
        super().__init__()
        self.inner, self._inputs, self._loss = inner, inputs, loss

    def forward(self, *tensors: Any) -> Any:
        output = self.inner(*tensors[: self._inputs])
        if self._loss is not None:
            output = self._loss(output, *tensors[self._inputs :])
        return tree_map(lambda tensor: tensor.unsqueeze(0), output)


def first_micro_batch(output: Any) -> Any:
    return output[0] if isinstance(output, torch.Tensor) else tree_map(lambda t: t[0], output)


def build(request: Request, mark_loss: Callable[[Any, str], Any]) -> Program:
    kind, axes = request.definition["kind"], request.axes
    if kind not in ("model", "operator") or request.definition.get("setup"):
        raise Unsupported("an IPU runs compiled modules, not bare statements")
    if axes["dtype"] not in _DTYPES:
        raise Unsupported(f"an IPU has no {axes['dtype']}")
    if axes["mode"] != "eager":
        raise Unsupported(
            f"PopTorch compiles every case itself, so there is no {axes['mode']} mode"
        )
    if kind == "model":
        return _model(request, mark_loss)
    if axes["pass"] != "forward":
        raise Unsupported("PopTorch has no backward pass apart from training")
    function, inputs, _ = operators.prepare(request)
    module = _Whole(function, len(inputs)).eval()
    return Program(module, inputs, inputs, operators.work_of(request))


def _model(request: Request, mark_loss: Callable[[Any, str], Any]) -> Program:
    for axis, value in (("autocast", "off"), ("layout", "contiguous")):
        if request.axes[axis] != value:
            raise Unsupported(f"an IPU has no {axis}={request.axes[axis]}")
    if request.axes["pass"] == "forward":
        raise Unsupported("PopTorch has no forward pass apart from evaluation and training")
    model, dtype = models.build(request), getattr(torch, request.axes["dtype"])
    if not isinstance(model, Model):
        raise Unsupported("an IPU runs compiled modules, not bare steps")
    if not all(isinstance(each, torch.Tensor) for each in (*model.inputs, *model.targets)):
        raise Unsupported("only inputs that are plain tensors can be split into micro-batches")
    training, loss_of = request.axes["pass"] == "train", model.loss
    tensors = tuple(place(each, dtype, request.device) for each in (*model.inputs, *model.targets))
    module, loss = model.module.to(dtype), None
    if training:
        if loss_of is None:
            raise Unsupported("this model has no loss to train with")
        loss = lambda *arguments: mark_loss(loss_of(*arguments), "none")  # noqa: E731
    return Program(
        _Whole(module, len(model.inputs), loss).train(training),
        tensors if training else tensors[: len(model.inputs)],
        # Detached, since PopTorch puts classes of its own on the parameters.
        (tensors, [weight.detach() for weight in module.parameters()]),
        {"samples": float(len(model.inputs[0]))},
        training,
        module if model.layers is None else model.layers,
    )
