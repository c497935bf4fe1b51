"""A row of the operator table as a step, forward or backward."""

from __future__ import annotations

import re
from functools import partial, reduce
from typing import Any

import torch

from torchrig.workloads import source
from torchrig.workloads.inputs import MAKERS, normal, place, random_state, redraw_weights
from torchrig.workloads.interface import Request, Step, Unsupported
from torchrig.workloads.layouts import arranged, stored_bytes
from torchrig.workloads.modes import in_mode, keep_saved_tensors

_NAMESPACES = {"torch": torch, "F": torch.nn.functional, "nn": torch.nn}
# An operator that the setup itself registers can't be looked up before it.
_CALLED = re.compile(r"\b(torch|F|nn)\.(?!ops\.torchrig)([\w.]+)")


def build(request: Request) -> Step:
    function, inputs, scope = prepare(request)
    mode = request.axes["mode"]
    if mode in ("script", "trace") and request.definition["setup"]:
        raise Unsupported("TorchScript can't read the objects that this case sets up")
    fixed = (*inputs, *(each for each in scope.values() if isinstance(each, torch.nn.Module)))
    if request.axes["pass"] == "forward":
        traffic = partial(_traffic, inputs) if request.definition["streams"] else None
        call = partial(in_mode(function, mode, inputs), *inputs)
        eager = None if mode == "eager" else partial(function, *inputs)
        return Step(call, fixed, work_of(request), traffic=traffic, eager=eager)
    leaves = [leaf.requires_grad_() for leaf in _leaves(request, scope)]
    if mode == "compile":
        keep_saved_tensors()
    generator = random_state(request.device)
    output = in_mode(function, mode, inputs)(*inputs)
    # A forward pass that draws random numbers would draw others the next time.
    comparable = mode != "eager" and torch.equal(generator, random_state(request.device))
    upstream = place(normal(*output.shape), output.dtype, request.device)
    # `grad` returns new tensors where `backward` would add to the last step's.
    call = partial(torch.autograd.grad, output, leaves, upstream, retain_graph=True)

    def eagerly() -> Any:
        return torch.autograd.grad(function(*inputs), leaves, upstream)

    return Step(call, (*fixed, upstream), eager=eagerly if comparable else None)


def prepare(request: Request) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The statement as a function, its arguments, and every name that it can see."""
    definition, dtype = request.definition, getattr(torch, request.axes["dtype"])
    _require_names(f"{definition['setup']} {definition['stmt']}")
    inputs = _inputs(request, dtype)

    def module(built: Any) -> Any:
        return redraw_weights(built).to(request.device, dtype).requires_grad_(False)

    scope = {"__name__": __name__, "module": module, **_NAMESPACES, **request.params, **inputs}
    text = f"def operator({', '.join(inputs)}):\n    return {definition['stmt']}"
    for name, code in (("<setup>", definition["setup"]), ("<operator>", text)):
        source.execute(source.parse(code, name), name, scope)
    return scope["operator"], tuple(inputs.values()), scope


def work_of(request: Request) -> dict[str, float]:
    flops = request.definition["flops"]
    return {"flops": eval(flops, dict(request.params))} if flops else {}


def _require_names(code: str) -> None:
    for namespace, path in _CALLED.findall(code):
        try:
            reduce(getattr, path.split("."), _NAMESPACES[namespace])
        except AttributeError:
            raise Unsupported(f"torch {torch.__version__} has no {namespace}.{path}") from None


def _inputs(request: Request, dtype: Any) -> dict[str, Any]:
    names = {**MAKERS, **request.params}
    drawn = {name: eval(maker, names) for name, maker in request.definition["inputs"]}
    inputs = {name: place(tensor, dtype, request.device) for name, tensor in drawn.items()}
    data = {name: inputs[name] for name, tensor in drawn.items() if tensor.is_floating_point()}
    if not data and dtype != torch.float32:
        raise Unsupported("this operator takes only indices or masks, which have their own dtype")
    if request.axes["layout"] != "contiguous":
        inputs.update(arranged(data, request.axes["layout"]))
    return inputs


def _leaves(request: Request, scope: dict[str, Any]) -> list[Any]:
    """`backward2` is the second of the row's gradients. A module stands for its weights."""
    names, number = request.definition["gradients"], request.axes["pass"][len("backward") :]
    if not getattr(torch, request.axes["dtype"]).is_floating_point:
        raise Unsupported(f"{request.axes['dtype']} has no gradients")
    if len(names) < int(number or 1):
        raise Unsupported(f"this operator has no {request.axes['pass']} pass")
    named = [scope[name] for name in ([names[int(number) - 1]] if number else names)]
    return [
        leaf
        for each in named
        for leaf in (each.parameters() if isinstance(each, torch.nn.Module) else [each])
    ]


def _traffic(inputs: tuple[Any, ...], output: Any) -> float:
    return sum(map(stored_bytes, (*inputs, output)))
