"""The code that makes a case a step. The worker runs it, and an exported script is made of it.

It may use torch, functools, inspect, `device`, and the functions that `workloads/source.py`
provides. What torch or a case lacks is for the worker to check, between these pieces.
"""

from __future__ import annotations

import ast
import symtable
from collections.abc import Iterator
from typing import Any, Mapping

Data = Mapping[str, Any]

_VALUE = "value_"
_NOT_DATA = ("indices", "mask", "shuffled")  # makers whose tensors keep their dtype and layout


def conversion(name: str, mode: str, inputs: str) -> Iterator[str]:
    """`name` is a function or a module, and `inputs` an example of its arguments."""
    if mode == "trace":
        yield f"{name} = torch.jit.trace({name}, {inputs}, check_trace=False, strict=False)"
    elif mode == "export":
        yield f"{name} = exported({name}, {inputs})"
    elif mode != "eager":
        yield f"{name} = torch.{'compile' if mode == 'compile' else 'jit.script'}({name})"


def statement_function(text: str, name: str) -> ast.Module:
    """Wrap the statement in a function that shares the setup's names and returns its value."""
    body = ast.parse(text, "<stmt>").body
    _return_last_value(body)
    symbols = symtable.symtable(text, "<stmt>", "exec").get_symbols()
    assigned = [s.get_name() for s in symbols if s.is_assigned() and not s.is_annotated()]
    tree: Any = ast.parse(f"def {name}(): pass")
    tree.body[0].body = ([ast.Global(assigned)] if assigned else []) + body
    module: ast.Module = ast.fix_missing_locations(tree)
    return module


def _return_last_value(body: list[ast.stmt]) -> None:
    last = body[-1] if body else None
    if isinstance(last, ast.Expr):
        body[-1] = ast.copy_location(ast.Return(last.value), last)
    elif isinstance(last, ast.Assign):
        last.targets.append(ast.Name(_VALUE, ast.Store()))
        body.append(ast.copy_location(ast.Return(ast.Name(_VALUE, ast.Load())), last))
    elif isinstance(last, ast.AugAssign) and isinstance(last.target, ast.Name):
        body.append(ast.copy_location(ast.Return(ast.Name(last.target.id, ast.Load())), last))
    elif isinstance(last, (ast.With, ast.If)):
        _return_last_value(last.body)
        _return_last_value(getattr(last, "orelse", []))


def data_names(row: Data) -> list[str]:
    """An operator's inputs that are neither indices nor masks."""
    return [name for name, maker in row["inputs"] if not maker.startswith(_NOT_DATA)]


def needs_cpu(row: Data) -> bool:
    """Whether it computes with quantized tensors. A GPU can only convert to and from them."""
    return "quantize_per_tensor" in row["setup"] and "dequantize" not in row["stmt"]


def operator_inputs(row: Data, axes: Data) -> Iterator[str]:
    """Each input, and `module` for the row's setup."""
    dtype = f"torch.{axes['dtype']}"
    yield from (f"{name} = place({maker}, {dtype}, device)" for name, maker in row["inputs"])
    if axes["layout"] != "contiguous":
        data = ", ".join(f"{name}={name}" for name in data_names(row))
        yield f"globals().update(arranged(dict({data}), {axes['layout']!r}))"
    if "module(" in row["setup"]:
        yield f"module = lambda new: redraw_weights(new).to(device, {dtype}).requires_grad_(False)"


def operator_function(row: Data) -> str:
    return f"def operator({_arguments(row)}):\n    return {row['stmt']}"


def operator_conversion(row: Data, axes: Data) -> Iterator[str]:
    yield from conversion("operator", axes["mode"], f"({_arguments(row)},)")


def operator_forward(row: Data) -> Iterator[str]:
    yield f"step = functools.partial(operator, {_arguments(row)})"


def operator_leaves(row: Data, axes: Data) -> Iterator[str]:
    """`backward2` is the second of the row's gradients. A module stands for its weights."""
    names, number = row["gradients"], axes["pass"][len("backward") :]
    chosen = names[int(number) - 1 : int(number)] if number else names
    leaves = (name if name in dict(row["inputs"]) else f"*{name}.parameters()" for name in chosen)
    yield f"leaves = [leaf.requires_grad_() for leaf in [{', '.join(leaves)}]]"
    if axes["mode"] == "compile":
        yield "keep_saved_tensors()"


def operator_output(row: Data) -> Iterator[str]:
    yield f"output = operator({_arguments(row)})"


def operator_backward() -> Iterator[str]:
    """`grad` returns new tensors where `backward` would add to the last step's."""
    yield "upstream = place(normal(*output.shape), output.dtype, device)"
    arguments = "output, leaves, upstream, retain_graph=True"
    yield f"step = functools.partial(torch.autograd.grad, {arguments})"


def _arguments(row: Data) -> str:
    return ", ".join(name for name, _ in row["inputs"])


def own_call(definition: Data) -> Iterator[str]:
    """From a user's `function` and its `params`: what it `built`, and a `batch` to resize to."""
    yield "taken = inspect.signature(function).parameters"
    yield f"tuples = {definition.get('tuples', [])!r}"
    yield "tuples += [name for name in taken if isinstance(taken[name].default, tuple)]"
    yield "tupled = lambda v: tuple(map(tupled, v)) if isinstance(v, list) else v"
    yield "params = {name: tupled(v) if name in tuples else v for name, v in params.items()}"
    yield 'batch = None if "batch" in taken else params.pop("batch", None)'
    yield 'built = function(**params, **({"device": device} if "device" in taken else {}))'


def model_placement(axes: Data, as_built: bool) -> Iterator[str]:
    """From the Model `built`: `model`, `inputs` and `targets`."""
    dtype, data = f"torch.{axes['dtype']}", "(built.inputs, built.targets)"
    kept = as_built and axes["dtype"] == "float32"
    move = "x.to(device)" if kept else f"place(x, {dtype}, device)"
    yield f"model = built.module.to({'device' if kept else f'device, {dtype}'})"
    yield f"inputs, targets = map_tensors(lambda x: {move}, {data})"
    if axes["layout"] == "channels_last":
        yield "for weight in model.parameters():\n    weight.data = channels_last(weight.data)"
        yield "inputs = map_tensors(channels_last, inputs)"
    yield f"model.train({axes['pass'] != 'eval'})"


def model_optimizer(axes: Data) -> Iterator[str]:
    """With a rate of 0 the update does all its arithmetic, and every step sees the same weights."""
    if axes["pass"] == "train":
        yield "weights = list(model.parameters())"
        yield "optimizer = torch.optim.SGD(weights, lr=0.0)"


def model_conversion(axes: Data) -> Iterator[str]:
    for line in conversion("model", axes["mode"], "inputs"):
        yield from _within(_autocast(axes), line)


def model_function(axes: Data) -> Iterator[str]:
    """`forward` is the first half of `train`: in training mode, and recording for gradients."""
    if axes["pass"] == "train":
        body = [
            "optimizer.zero_grad(set_to_none=True)",
            *_within(_autocast(axes), "loss = built.loss(model(*inputs), *targets)"),
            "loss.backward()",
            "optimizer.step()",
            "return loss, [weight.grad for weight in weights]",
        ]
    else:
        recording = f"torch.set_grad_enabled({axes['pass'] == 'forward'})"
        body = _within([recording, *_autocast(axes)], "return model(*inputs)")
    yield "def step():"
    yield from (f"    {line}" for line in body)


def _autocast(axes: Data) -> list[str]:
    return [f"torch.autocast(device.type, torch.{axes['autocast']})"] * (axes["autocast"] != "off")


def _within(contexts: list[str], line: str) -> list[str]:
    return [f"with {', '.join(contexts)}:", f"    {line}"] if contexts else [line]
