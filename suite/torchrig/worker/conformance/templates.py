"""Valid calls of an operator, from torch's own OpInfo and from our rows.

Importing OpInfo changes settings of torch, so no sample is evaluated in this process.
"""

from __future__ import annotations

import re
import sys
import types
import unittest
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from typing import Any

import torch

from torchrig import protocol
from torchrig.catalog.operators import OPERATORS
from torchrig.protocol import Template
from torchrig.worker import conditions
from torchrig.worker.conformance.parts import array_of, name_of
from torchrig.worker.conformance.spelling import Speller
from torchrig.workloads.inputs import MAKERS

# Torch's tests import these, which no environment need have. OpInfo itself makes no use of them.
_IMPORTED: dict[str, dict[str, Any]] = {
    "expecttest": {"TestCase": unittest.TestCase, "ACCEPT": False},
    "yaml": {"SafeLoader": object, "SafeDumper": object},
}
_OP_INFO = "torch.testing._internal.common_methods_invocations"
_BASE_DTYPES = (torch.float32, torch.complex64, torch.int64)
_MOST_SAMPLES, _MOST_KEPT = 600, 64  # of one entry
_MOST_ELEMENTS = 8192  # in all the inputs of a template
_ELEMENTWISE_CLASSES = ("UnaryUfuncInfo", "BinaryUfuncInfo")
_ELEMENTWISE_FAMILIES = ("unary", "binary", "activation")
# The same weights in every release and dtype, with nothing drawn.
_MODULE = """def module(new):
    for weight in new.parameters():
        weight.data = (torch.arange(weight.numel()) * 7 % 23 - 11).view(weight.shape) / 64
    return new.to(x.device, x.dtype)
"""


def _op_db() -> list[Any]:
    for name, contents in _IMPORTED.items():
        if name not in sys.modules and not find_spec(name):
            sys.modules[name] = types.ModuleType(name)
            vars(sys.modules[name]).update(contents)
    try:
        return list(import_module(_OP_INFO).op_db)
    except ModuleNotFoundError as error:
        if error.name != "packaging":
            raise
    # From 2.1 to 2.7 torch imports it without requiring it. Later ones need more than this copy.
    owner = "torch" if find_spec("torch._vendor") else "setuptools"
    import_module(f"{owner}._vendor.packaging.version")
    sys.modules["packaging"] = sys.modules[f"{owner}._vendor.packaging"]
    return list(import_module(_OP_INFO).op_db)


def _base_dtype(entry: Any, target: str) -> Any:
    """Samples are made on the CPU, whatever the target."""
    supported = set(entry.supported_dtypes(target)) & set(entry.supported_dtypes("cpu"))
    return next((each for each in _BASE_DTYPES if each in supported), None)


def list_operators(request: protocol.ListOperators) -> protocol.Listing:
    usable = (
        entry
        for entry in _op_db()
        if _base_dtype(entry, request.target) and not entry.name.startswith("jiterator")
    )
    found = [{"name": e.name, "aliases": [each.name for each in e.aliases]} for e in usable]
    return {"status": "ok", "found": found}


def make_templates(request: protocol.MakeTemplates) -> protocol.Templates:
    torch.set_num_threads(1)
    entries = [each for each in _op_db() if each.name == request.operator]
    found = [each for entry in entries for each in _of_entry(entry, request.target)]
    return {"status": "ok", "found": [*map(_of_row, request.rows), *found]}


def _of_entry(entry: Any, target: str) -> list[Template]:
    if not (dtype := _base_dtype(entry, target)):
        return []
    shared = {
        "setup": "",
        "dtype": name_of(dtype),
        "dtypes": sorted(map(name_of, entry.supported_dtypes(target))),
        "elementwise": type(entry).__name__ in _ELEMENTWISE_CLASSES,
    }
    samples = _samples(entry, dtype)
    kept = {samples[n * len(samples) // _MOST_KEPT] for n in range(_MOST_KEPT * bool(samples))}
    found: list[Any] = []
    for sample in (each for each in samples if each in kept):
        with suppress(Exception):  # it has no spelling, or its wrapper refuses it
            speller = Speller()
            call = speller.call(entry.name, entry.op, (sample.input, *sample.args), sample.kwargs)
            used = set(re.findall(r"(?<![.\w])\w+\b(?!=)", call))
            inputs = {name: each for name, each in speller.inputs.items() if name in used}
            if sum(each.numel() for each in inputs.values()) <= _MOST_ELEMENTS:
                arrays = {name: array_of(each) for name, each in inputs.items()}
                found.append({**shared, "call": call, "inputs": arrays})
    return found


def _samples(entry: Any, dtype: Any) -> list[Any]:
    """Those that come before any error of the generator's."""
    conditions.seed()
    found: list[Any] = []
    with suppress(Exception):
        made: Iterator[Any] = iter(entry.sample_inputs("cpu", dtype, requires_grad=False))
        found.extend(islice(made, _MOST_SAMPLES))
    return found


def _of_row(name: str) -> Template:
    """At its smallest size."""
    workload = next(each for each in OPERATORS if each.name == name)
    row, sizes = workload.definition, workload.sizes["overhead-bound"]
    conditions.seed()
    drawn = {key: eval(maker, {**MAKERS, **sizes}) for key, maker in row["inputs"]}
    inputs = {k: each.float() if each.is_floating_point() else each for k, each in drawn.items()}
    present = {each.dtype for each in inputs.values()}
    dtype = name_of(next((each for each in _BASE_DTYPES if each in present), torch.bool))

    def sized(code: str) -> str:
        return re.sub(r"(?<![.\w])\w+\b(?!=)", lambda at: str(sizes.get(at[0], at[0])), code)

    return {
        "setup": _MODULE * ("module(" in row["setup"]) + sized(row["setup"]).strip(),
        "call": sized(row["stmt"]),
        "inputs": {key: array_of(each) for key, each in inputs.items()},
        "dtype": dtype,
        "dtypes": [dtype, *workload.axes["dtype"]],
        "elementwise": workload.family in _ELEMENTWISE_FAMILIES and name != "glu",
    }
