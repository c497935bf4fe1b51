"""A case as a script that needs only torch, and torchvision for its models."""

import ast
import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from textwrap import indent
from typing import Any

from torchrig.catalog.axes import AXES
from torchrig.errors import InputError
from torchrig.investigate.excerpts import Excerpts, home_of
from torchrig.plan.cases import Case
from torchrig.results.text import visible

_INPUTS, _MODELS = "workloads.inputs", "workloads.models"
_FIXED_ALLOCATOR = """\
if platform.libc_ver()[0] == "glibc":  # keep it from handing memory back between steps
    ctypes.CDLL(None).mallopt(-3, 32 << 20)
    ctypes.CDLL(None).mallopt(-1, 1 << 30)"""
_TIMING = """\
for _ in range(3):
    step()
timer = Timer("step()", globals={{"step": step}}, num_threads=torch.get_num_threads())
median = timer.blocked_autorange(min_run_time=1).median
print(f"torch {{torch.__version__}}:", {about}f"{{median * 1e6:.2f}} us a step")"""
_EXTRAS = {
    "memory": 'print("peak resident memory:", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)',
    "output": "print(step())",
}


def script(
    title: str, case: Case, variants: Sequence[tuple[Mapping[str, Any], str]], extras: Sequence[str]
) -> str:
    """It times each of `variants`: an arm's values and its device. `extras` print more."""
    parts, body = Excerpts(), []
    parts.imports |= {"import torch", "from torch.utils.benchmark import Timer"}
    if case.allocator == "fixed":
        parts.imports |= {"import ctypes", "import platform"}
        body.append(_FIXED_ALLOCATOR)
    if "memory" in extras:
        parts.imports.add("import resource")
    for values, device in variants:
        about = [f"{name}={value}" for name, value in values.items()]
        about += [device] * (len({each for _, each in variants}) > 1)
        lines = _step(case.with_values(values), device, parts)
        timing = _TIMING.format(about=f"{' '.join(about)!r}, " if about else "")
        body += [
            "\n".join(filter(None, lines)),
            "\n".join([timing, *map(_EXTRAS.__getitem__, extras)]),
        ]
    # The annotations of its classes are written for newer Pythons than the oldest that runs it.
    future = ["from __future__ import annotations"] * any("class " in d for d in parts.definitions)
    imports = sorted(parts.imports, key=lambda line: (line.startswith("from"), line))
    head = "\n".join([f"# {visible(title)}", *future, *imports])
    return "\n\n".join([head, *parts.definitions, *body]) + "\n"


def _step(case: Case, device: str, parts: Excerpts) -> Iterator[str]:
    """Lines that end with a function named `step`."""
    if case.axes["threads"] != "all":
        yield f"torch.set_num_threads({case.axes['threads']})"
    if (sampling := case.axes.get("record_function", "stock")) != "stock":
        yield f"torch.autograd._enable_record_function({sampling != 'off'})"
        yield f"torch.autograd._set_empty_test_observer(True, {sampling})" * (sampling != "off")
    if device == "cuda":
        yield "torch.backends.cudnn.allow_tf32 = False"
    yield "torch.manual_seed(0)"
    yield f"device = torch.device({device!r})"
    writers = {"statement": _statement, "operator": _operator, "model": _model}
    if case.kind not in writers:
        raise InputError(f"{case.id!r} needs operator_benchmark: its own file is the script.")
    yield from writers[case.kind](case, parts)


def _assignments(params: Mapping[str, Any]) -> Iterator[str]:
    for name, value in params.items():
        if not name.isidentifier() or keyword.iskeyword(name):
            yield f"globals()[{name!r}] = {value!r}"
        else:
            yield f"{name} = {value!r}"


def _converted(name: str, mode: object, inputs: str) -> str:
    calls = {
        "compile": f"torch.compile({name})",
        "script": f"torch.jit.script({name})",
        "trace": f"torch.jit.trace({name}, {inputs}, check_trace=False, strict=False)",
    }
    return f"{name} = {calls[str(mode)]}" if mode in calls else ""


def _statement(case: Case, _parts: Excerpts) -> Iterator[str]:
    tree = ast.parse(case.definition["stmt"])
    if isinstance(last := tree.body[-1], ast.Expr):
        tree.body[-1] = ast.Return(last.value)
    stored = (each for each in ast.walk(tree) if isinstance(each, ast.Name))
    assigned = sorted({each.id for each in stored if isinstance(each.ctx, ast.Store)})
    function: Any = ast.parse("def step(): pass").body[0]
    function.body = [ast.Global(assigned)] * bool(assigned) + tree.body
    yield from _assignments(case.params)
    yield case.definition["setup"].strip("\n")
    yield ast.unparse(function)
    yield _converted("step", case.axes.get("mode"), "()")


def _operator(case: Case, parts: Excerpts) -> Iterator[str]:
    definition, axes = case.definition, case.axes
    makers = dict(definition["inputs"])
    code = " ".join([definition["setup"], definition["stmt"], *makers.values()])
    words, names = set(re.findall(r"(?<![\w.])\w+", code)), ", ".join(makers)
    for word in ("place", *re.findall(r"(\w+)\(", " ".join(makers.values()))):
        parts.take(_INPUTS, word)
    aliases = {"F": "import torch.nn.functional as F", "nn": "from torch import nn"}
    parts.imports |= {line for name, line in aliases.items() if name in words}
    yield from _assignments(case.params)
    yield f"dtype = torch.{axes['dtype']}"
    yield from (f"{name} = place({maker}, dtype, device)" for name, maker in makers.items())
    if axes["layout"] != "contiguous":
        parts.take("workloads.layouts", "arranged")
        data = [k for k, m in makers.items() if not m.startswith(("indices", "mask", "shuffled"))]
        given = ", ".join(f"{name}={name}" for name in data)
        yield f"globals().update(arranged(dict({given}), {axes['layout']!r}))"
    if "module" in words:
        parts.take(_INPUTS, "redraw_weights")
        yield "module = lambda built: redraw_weights(built).to(device, dtype).requires_grad_(False)"
    yield definition["setup"]
    yield f"def operator({names}):\n    return {definition['stmt']}"
    yield _converted("operator", axes["mode"], f"({names},)")
    if axes["pass"] == "forward":
        yield f"step = functools.partial({', '.join(['operator', *makers])})"
        parts.imports.add("import functools")
    else:
        yield from _backward(case, names, parts)


def _backward(case: Case, names: str, parts: Excerpts) -> Iterator[str]:
    wanted, number = case.definition["gradients"], str(case.axes["pass"]).removeprefix("backward")
    inputs = dict(case.definition["inputs"])
    leaves = [
        name if name in inputs else f"*{name}.parameters()"
        for name in (wanted[int(number) - 1 : int(number)] if number else wanted)
    ]
    parts.take(_INPUTS, "normal")
    if case.axes["mode"] == "compile":
        parts.take("workloads.modes", "keep_saved_tensors")
        yield "keep_saved_tensors()"
    yield f"leaves = [leaf.requires_grad_() for leaf in [{', '.join(leaves)}]]"
    yield f"output = operator({names})"
    yield "upstream = place(normal(*output.shape), output.dtype, device)"
    yield "step = lambda: torch.autograd.grad(output, leaves, upstream, retain_graph=True)"


def _model(case: Case, parts: Excerpts) -> Iterator[str]:
    if case.is_own:
        yield from _own(case, parts)
        yield "if callable(built):\n    step = built"
        yield indent(_converted("step", case.axes["mode"], "()"), "    ")
        yield "else:\n    built = _model(batch, *built)"
        yield indent("\n".join(filter(None, _passes(case, parts))), "    ")
        return
    builder, arguments = case.definition["builder"], {**case.definition["arguments"], **case.params}
    home = home_of(builder, _MODELS)
    if home is None or builder in ("timm", "hf"):
        raise InputError(f"{case.id!r} needs more than torch and torchvision. Share the result.")
    parts.take(home, builder)
    given = [f"{name}={value!r}" for name, value in arguments.items()]
    if any(text.startswith(f"def {builder}(request") for text in parts.definitions):
        parts.imports |= {"import tempfile", "from types import SimpleNamespace"}
        axes = {axis: case.axes[axis] for axis in AXES["model"]}
        yield "cache = tempfile.TemporaryDirectory()"
        yield f"request = SimpleNamespace(device=device, cache=cache.name, axes={axes!r})"
        given.insert(0, "request")
    yield f"built = {builder}({', '.join(given)})"
    yield from _passes(case, parts)


def _own(case: Case, parts: Excerpts) -> Iterator[str]:
    definition = case.definition
    if others := sorted(definition["sources"].keys() - {definition["file"]}):
        raise InputError(f"{definition['file']} imports {others[0]}, so it is no single script.")
    source = definition["sources"][definition["file"]]
    parts.take(f"{_MODELS}.own", "_model")
    parts.imports |= {"import inspect", "import sys", "import types"}
    yield "# The file marks its workloads with a decorator, which has nothing to do here."
    yield 'sys.modules["torchrig"] = types.ModuleType("torchrig")'
    yield 'sys.modules["torchrig"].workload = lambda f=None, **_: f or (lambda f: f)'
    yield 'own = sys.modules["own"] = types.ModuleType("own")'
    yield "own.__file__ = __file__"
    text = "\n".join(f"    {line!r}" for line in source.splitlines(keepends=True))
    yield f"exec(\n{text},\n    vars(own),\n)"
    yield f"function, params = getattr(own, {definition['function']!r}), {dict(case.params)!r}"
    yield "taken = inspect.signature(function).parameters"
    yield 'batch = None if "batch" in taken else params.pop("batch", None)'
    yield 'built = function(**params, **({"device": device} if "device" in taken else {}))'


def _passes(case: Case, parts: Excerpts) -> Iterator[str]:
    axes, training = case.axes, case.axes["pass"] == "train"
    parts.take(_INPUTS, "map_tensors")
    if case.is_own and axes["dtype"] == "float32":
        yield "model, move = built.module.to(device), lambda each: each.to(device)"
    else:
        parts.take(_INPUTS, "place")
        dtype = f"torch.{axes['dtype']}"
        yield f"model = built.module.to(device, {dtype})"
        yield f"move = lambda each: place(each, {dtype}, device)"
    yield "inputs, targets = map_tensors(move, (built.inputs, built.targets))"
    if axes["layout"] == "channels_last":
        parts.take("workloads.layouts", "channels_last")
        yield "for weight in model.parameters():\n    weight.data = channels_last(weight.data)"
        yield "inputs = map_tensors(channels_last, inputs)"
    yield f"model.train({axes['pass'] != 'eval'})"
    yield "optimizer = torch.optim.SGD(model.parameters(), lr=0.0)" * training
    contexts = [f"torch.autocast(device.type, torch.{axes['autocast']})"] * (
        axes["autocast"] != "off"
    )
    if converted := _converted("model", axes["mode"], "inputs"):
        yield f"with {contexts[0]}:\n    {converted}" if contexts else converted
    contexts += ["torch.no_grad()"] * (axes["pass"] == "eval")
    call = "loss = built.loss(model(*inputs), *targets)" if training else "return model(*inputs)"
    lines = [f"with {', '.join(contexts)}:", f"    {call}"] if contexts else [call]
    if training:
        lines = [
            "optimizer.zero_grad()",
            *lines,
            "loss.backward()",
            "optimizer.step()",
            "return loss",
        ]
    yield "def step():\n" + indent("\n".join(lines), "    ")
