"""A case as a script that needs only torch, and the library that its model comes from.

The step is the code of catalog/step_code.py, which the worker runs too.
"""

import ast
import keyword
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from textwrap import indent
from typing import Any, NamedTuple

from torchrig.catalog import step_code
from torchrig.catalog.axes import AXES
from torchrig.errors import InputError
from torchrig.investigate.excerpts import Excerpts, home_of, modules_of
from torchrig.investigate.showing import SEEDING, Shown, opening, showing
from torchrig.plan.cases import Case
from torchrig.results.text import visible

_MODELS = "workloads.models"
_PROVIDERS = ("workloads.inputs", "workloads.layouts", "workloads.modes")  # for step_code
_FIXED_ALLOCATOR = """\
if platform.libc_ver()[0] == "glibc":  # keep it from handing memory back between steps
    ctypes.CDLL(None).mallopt(-3, 32 << 20)
    ctypes.CDLL(None).mallopt(-1, 1 << 30)"""
_TIMING = """\
for _ in range(3):
    {step}()
timer = Timer("step()", globals={{"step": {step}}}, num_threads=torch.get_num_threads())
median = timer.blocked_autorange(min_run_time=1).median
print(f"torch {{torch.__version__}}:", {about}f"{{median * 1e6:.2f}} us a step")"""
_MEMORY = 'print("peak resident memory:", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)'
_DEVICE_MEMORY = """\
torch.cuda.reset_peak_memory_stats()
{step}()
print("peak GPU memory, with cuBLAS's workspaces:", torch.cuda.max_memory_allocated())"""
_HUB_FILES = """\
def files_of(request, repository):
    if os.path.isdir(repository):
        return repository
    from huggingface_hub import snapshot_download
    name, _, revision = repository.partition("@")
    wanted = ["*.json", "model*.safetensors", "merges.txt", "vocab.*", "*.model"]
    return snapshot_download(name, revision=revision or None, allow_patterns=wanted)"""
_SIBLINGS = """\
folder = tempfile.TemporaryDirectory()
for name, text in files.items():
    path = pathlib.Path(folder.name, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
sys.path.insert(0, folder.name)
own = importlib.import_module({module!r})"""
_GENERATION = """\
decoder = Decoder(files_of(None, {repository!r}), {dtype!r}, device, {prompts!r})
def step():
    texts = (decoder.generate(number, {tokens!r}) for number in range(len(decoder.prompts)))
    return [decoder.tokenizer.decode(tokens) for tokens in texts]"""
_CODING = re.compile(r"coding(?=[:=])")  # in the first line, it would say how to decode the file


class Device(NamedTuple):
    """A target, with those of its options that change what is computed."""

    type: str
    tf32: bool = False
    cudnn_benchmark: bool = False

    def __str__(self) -> str:
        return " ".join([self.type, *["tf32"] * self.tf32, *["autotuned"] * self.cudnn_benchmark])


def script(
    title: str,
    case: Case,
    variants: Sequence[tuple[Mapping[str, Any], Device]],
    measured: Sequence[str],
    shown: Shown | None = None,
) -> str:
    """For each of `variants`, an arm's values and its device, it prints what is to be `shown`.

    Then it prints what is to be `measured`: "time", or that and "memory".
    """
    parts, body, step = Excerpts(), [], _step_name(case)
    parts.imports.add("import torch")
    if measured:
        parts.imports.add("from torch.utils.benchmark import Timer")
    if measured and case.allocator == "fixed":
        parts.imports |= {"import ctypes", "import platform"}
        body.append(_FIXED_ALLOCATOR)
    if "memory" in measured:
        parts.imports.add("import resource")
    if shown:
        body += (
            [SEEDING] if case.kind == "generation" else [SEEDING, showing(shown, _variables(case))]
        )
    for values, device in variants:
        about = [f"{name}={value}" for name, value in values.items()]
        about += [str(device)] * (len({each for _, each in variants}) > 1)
        label, variant = f"{' '.join(about)!r}, " if about else "", case.with_values(values)
        start = opening(shown, label, variant.axes) if shown else ["torch.manual_seed(0)"]
        lines = [*_step(variant, device, start, parts), _calling(variant, step) * bool(shown)]
        body.append("\n".join(filter(None, lines)))
        if measured:
            timing = _TIMING.format(about=label, step=step)
            peaks = [_MEMORY, *[_DEVICE_MEMORY.format(step=step)] * (device.type == "cuda")]
            body.append("\n".join([timing, *peaks * ("memory" in measured)]))
    # The annotations of its classes are written for newer Pythons than the oldest that runs it.
    future = ["from __future__ import annotations"] * any(
        "class " in each for each in (*parts.definitions, *body[:3] * bool(shown))
    )
    imports = sorted(parts.imports, key=lambda line: (line.startswith("from"), line))
    head = "\n".join([f"# {_CODING.sub('coding ', visible(title))}", *future, *imports])
    return "\n\n".join([head, *parts.definitions, *body]) + "\n"


def _step_name(case: Case) -> str:
    """One that a statement does not use itself."""
    name = "step"
    if case.kind == "statement":
        code = " ".join([case.definition["setup"], case.definition["stmt"], *case.params])
        while re.search(rf"(?<![\w.]){name}\b", code):
            name += "_"
    return name


def _calling(case: Case, step: str) -> str:
    """Of a model's output, the part that the worker compares."""
    if case.kind == "generation":
        return f'print(*map(repr, {step}()), sep="\\n")'
    if case.kind == "model" and case.axes["pass"] == "train":
        return 'show_calls(lambda: {"loss": step()[0]})'
    if case.kind == "model" and case.axes["pass"] == "eval" and not case.is_own:
        return "show_calls(lambda: (built.select_outputs or (lambda whole: whole))(step()))"
    return f"show_calls({step})"


def _variables(case: Case) -> str:
    """As the workloads give them in a Step. A user's function may have built a bare step."""
    if case.kind != "model":
        return "globals()"
    state = '{"model": built.module, "inputs": inputs, "targets": targets}'
    return f'{{"step": built}} if callable(built) else {state}' if case.is_own else state


def _step(case: Case, device: Device, start: Iterable[str], parts: Excerpts) -> Iterator[str]:
    """Lines that end with the step as a function. `start` seeds its setup."""
    if case.axes["threads"] != "all":
        yield f"torch.set_num_threads({case.axes['threads']})"
    if (sampling := case.axes.get("record_function", "stock")) != "stock":
        yield f"torch.autograd._enable_record_function({sampling != 'off'})"
        yield f"torch.autograd._set_empty_test_observer(True, {sampling})" * (sampling != "off")
    if device.type == "cuda":
        yield f"torch.backends.cuda.matmul.allow_tf32 = {device.tf32}"
        yield f"torch.backends.cudnn.allow_tf32 = {device.tf32}"
        yield f"torch.backends.cudnn.benchmark = {device.cudnn_benchmark}"
    yield from start
    yield f"device = torch.device({device.type!r})"
    writers = {
        "statement": _statement,
        "operator": _operator,
        "model": _model,
        "generation": _generation,
    }
    if case.kind == "program":
        command = shlex.join(case.definition["command"])
        raise InputError(f"A program is its own script. Share its folder, and `{command}`.")
    if "node" in case.workload.entry:
        command = shlex.join(["pytest", case.workload.entry["node"]])
        raise InputError(
            f"A test needs its conftest and fixtures. Share its folder, and `{command}`."
        )
    if case.kind not in writers:
        raise InputError(f"{case.id!r} needs operator_benchmark: its own file is the script.")
    yield from writers[case.kind](case, parts)


def _assignments(params: Mapping[str, Any]) -> Iterator[str]:
    for name, value in params.items():
        if not name.isidentifier() or keyword.iskeyword(name):
            yield f"globals()[{name!r}] = {value!r}"
        else:
            yield f"{name} = {value!r}"


def _shared(lines: Iterable[str], parts: Excerpts) -> str:
    """Code that the worker runs too. What it uses of ours goes into `parts`."""
    text = "\n".join(lines)
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Name) and (home := home_of(node.id, *_PROVIDERS)):
            parts.take(home, node.id)
    return text


def _statement(case: Case, _parts: Excerpts) -> Iterator[str]:
    if case.axes["mode"] == "export":
        raise InputError(f"{case.id!r} is a statement, which can't run with mode=export.")
    step = _step_name(case)
    yield from _assignments(case.params)
    yield case.definition["setup"].strip("\n")
    yield ast.unparse(step_code.statement_function(case.definition["stmt"], step))
    yield from step_code.conversion(step, str(case.axes.get("mode", "eager")), "()")


def _operator(case: Case, parts: Excerpts) -> Iterator[str]:
    row, axes = case.definition, case.axes
    words = set(re.findall(r"(?<![\w.])\w+", f"{row['setup']} {row['stmt']}"))
    aliases = {"F": "import torch.nn.functional as F", "nn": "from torch import nn"}
    parts.imports |= {"import functools", *(v for name, v in aliases.items() if name in words)}
    yield from _assignments(case.params)
    yield _shared(step_code.operator_inputs(row, axes), parts)
    yield row["setup"]
    yield step_code.operator_function(row)
    conversion = step_code.operator_conversion(row, axes)
    if axes["pass"] == "forward":
        lines = chain(conversion, step_code.operator_forward(row))
    else:
        leaves, output = step_code.operator_leaves(row, axes), step_code.operator_output(row)
        lines = chain(leaves, conversion, output, step_code.operator_backward())
    yield _shared(lines, parts)


def _model(case: Case, parts: Excerpts) -> Iterator[str]:
    if case.is_own:
        yield from _own(case, parts)
        yield "if callable(built):\n    step = built"
        if case.axes["mode"] == "export":
            yield '    raise SystemExit("a step has no module and inputs to export")'
        else:
            yield indent(
                "".join(step_code.conversion("step", str(case.axes["mode"]), "()")), "    "
            )
        yield "else:\n    built = _model(batch, *built)"
        yield indent(_passes(case, parts), "    ")
        return
    builder, arguments = case.definition["builder"], {**case.definition["arguments"], **case.params}
    home = home_of(builder, *modules_of(_MODELS))
    if home is None:
        raise InputError(f"{case.id!r} needs more than a script can hold. Share the result.")
    if builder in ("timm", "hf"):
        _fetch_from_the_hub(parts)
    parts.take(home, builder)
    given = [f"{name}={value!r}" for name, value in arguments.items()]
    if any(text.startswith(f"def {builder}(request") for text in parts.definitions):
        parts.imports |= {"import tempfile", "from types import SimpleNamespace"}
        axes = {axis: case.axes[axis] for axis in AXES["model"]}
        yield "cache = tempfile.TemporaryDirectory()"
        yield f"request = SimpleNamespace(device=device, cache=cache.name, axes={axes!r})"
        given.insert(0, "request")
    yield f"built = {builder}({', '.join(given)})"
    yield _passes(case, parts)


def _fetch_from_the_hub(parts: Excerpts) -> None:
    parts.imports.add("import os")
    parts.replace(f"{_MODELS}.hubs", "files_of", _HUB_FILES)


def _generation(case: Case, parts: Excerpts) -> Iterator[str]:
    _fetch_from_the_hub(parts)
    parts.take("workloads.generation", "Decoder")
    yield _GENERATION.format(
        repository=case.definition["arguments"]["repository"],
        dtype=case.axes["dtype"],
        prompts=case.definition["prompts"],
        tokens=case.params["tokens"],
    )


def _own(case: Case, parts: Excerpts) -> Iterator[str]:
    definition, sources = case.definition, case.definition["sources"]
    parts.take(f"{_MODELS}.own", "_model")
    parts.imports |= {"import inspect", "import sys", "import types"}
    yield "# The file marks its workloads with a decorator, which has nothing to do here."
    yield 'sys.modules["torchrig"] = types.ModuleType("torchrig")'
    yield 'sys.modules["torchrig"].workload = lambda f=None, **_: f or (lambda f: f)'
    if len(sources) > 1:
        parts.imports |= {"import importlib", "import pathlib", "import tempfile"}
        if any(name.startswith("/") or ".." in name.split("/") for name in sources):
            raise InputError(f"The result names a file outside the folder of {case.id!r}.")
        files = "".join(
            f"    {name!r}: (\n{_literal(text)}\n    ),\n" for name, text in sources.items()
        )
        yield f"files = {{\n{files}}}"
        yield _SIBLINGS.format(module=definition["file"][: -len(".py")].replace("/", "."))
    else:
        yield 'own = sys.modules["own"] = types.ModuleType("own")'
        yield "own.__file__ = __file__"
        yield f"exec(\n{_literal(sources[definition['file']])},\n    vars(own),\n)"
    yield f"function, params = getattr(own, {definition['function']!r}), {dict(case.params)!r}"
    yield from step_code.own_call(definition)


def _literal(source: str) -> str:
    return "\n".join(f"    {line!r}" for line in source.splitlines(keepends=True) or [""])


def _passes(case: Case, parts: Excerpts) -> str:
    lines = chain(
        step_code.model_placement(case.axes, case.is_own),
        step_code.model_optimizer(case.axes),
        step_code.model_conversion(case.axes),
        step_code.model_function(case.axes),
    )
    return _shared(lines, parts)
