"""A row of the operator table as a step, forward or backward."""

from __future__ import annotations

import functools
import re
from functools import partial, reduce
from typing import Any

import torch

from torchrig.catalog import step_code
from torchrig.workloads import source
from torchrig.workloads.inputs import MAKERS, place, redraw_weights
from torchrig.workloads.interface import Request, Step, Unsupported
from torchrig.workloads.kept_draws import KeptDraws
from torchrig.workloads.layouts import arranged, stored_bytes
from torchrig.workloads.modes import convert, keep_saved_tensors

_NAMESPACES = {"torch": torch, "F": torch.nn.functional, "nn": torch.nn}
_PROVIDED = {
    **_NAMESPACES,
    **MAKERS,
    **{
        each.__name__: each
        for each in (functools, place, arranged, redraw_weights, keep_saved_tensors)
    },
}
# An operator that the setup itself registers can't be looked up before it.
_CALLED = re.compile(r"\b(torch|F|nn)\.(?!ops\.torchrig)([\w.]+)")


def build(request: Request) -> Step:
    row, axes, mode = request.definition, request.axes, request.axes["mode"]
    function, inputs, scope = prepare(request)
    if mode in ("script", "trace") and row["setup"]:
        raise Unsupported("TorchScript can't read the objects that this case sets up")
    if mode == "export" and ".grad = " in row["setup"]:
        raise Unsupported("an exported graph can't hold an optimizer's state or change gradients")
    fixed = (*inputs, *(each for each in scope.values() if isinstance(each, torch.nn.Module)))
    state = {name: value for name, value in scope.items() if name not in _PROVIDED}
    if axes["pass"] == "forward":
        convert(step_code.operator_conversion(row, axes), mode, scope)
        source.run(step_code.operator_forward(row), scope)
        traffic = partial(_traffic, inputs) if row["streams"] else None
        return Step(scope["step"], fixed, work_of(request), traffic=traffic, state=state)
    _require_gradients(request)
    source.run(step_code.operator_leaves(row, axes), scope)
    convert(step_code.operator_conversion(row, axes), mode, scope)
    source.run(step_code.operator_output(row), scope)
    source.run(step_code.operator_backward(), scope)

    def from_inputs() -> Any:
        return torch.autograd.grad(function(*inputs), scope["leaves"], scope["upstream"])

    state["upstream"] = scope["upstream"]
    return Step(scope["step"], (*fixed, scope["upstream"]), state=state, from_inputs=from_inputs)


def prepare(request: Request) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The statement as a function, its arguments, and every name that it can see."""
    row = request.definition
    _require_names(f"{row['setup']} {row['stmt']}")
    if not step_code.data_names(row) and request.axes["dtype"] != "float32":
        raise Unsupported("this operator takes only indices or masks, which have their own dtype")
    if request.device.type == "cuda" and step_code.needs_cpu(row):
        raise Unsupported("quantized kernels run only on the CPU")
    scope = {"__name__": __name__, "device": request.device, **_PROVIDED, **request.params}
    if request.draws:
        kept = KeptDraws(request.draws)
        scope.update(normal=kept.normal, place=kept.place)
    source.run(step_code.operator_inputs(row, request.axes), scope)
    for name, code in (("<setup>", row["setup"]), ("<operator>", step_code.operator_function(row))):
        source.execute(source.parse(code, name), name, scope)
    return scope["operator"], tuple(scope[name] for name, _ in row["inputs"]), scope


def work_of(request: Request) -> dict[str, float]:
    flops = request.definition["flops"]
    return {"flops": eval(flops, dict(request.params))} if flops else {}


def _require_names(code: str) -> None:
    for namespace, path in _CALLED.findall(code):
        try:
            reduce(getattr, path.split("."), _NAMESPACES[namespace])
        except AttributeError:
            raise Unsupported(f"torch {torch.__version__} has no {namespace}.{path}") from None


def _require_gradients(request: Request) -> None:
    if not getattr(torch, request.axes["dtype"]).is_floating_point:
        raise Unsupported(f"{request.axes['dtype']} has no gradients")
    if len(request.definition["gradients"]) < int(request.axes["pass"][len("backward") :] or 1):
        raise Unsupported(f"this operator has no {request.axes['pass']} pass")


def _traffic(inputs: tuple[Any, ...], output: Any) -> float:
    return sum(map(stored_bytes, (*inputs, output)))
