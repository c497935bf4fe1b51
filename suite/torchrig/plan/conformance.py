"""The suite `conformance`: a case for each operator, and one for each module of the API."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from torchrig.catalog.conformance import API_MODULES, CALLS, operator_of
from torchrig.catalog.operators import OPERATORS
from torchrig.catalog.workload import Workload
from torchrig.plan.cases import Case, default_case
from torchrig.plan.suites import Suite
from torchrig.results.document import CONFORMANCE

_COMPILE = "compile"


def conformance_suite(listed: Iterable[Mapping[str, Any]]) -> Suite:
    """`listed` are the entries of the baseline's OpInfo."""
    aliases: dict[str, list[str]] = defaultdict(list)
    for each in listed:
        aliases[each["name"]] += each["aliases"]
    usual = {
        alias: name for name, each in aliases.items() for alias in each if alias not in aliases
    }
    rows: dict[str, list[str]] = defaultdict(list)
    for row in OPERATORS:
        # An operator can be registered only once in a process.
        if "torch.library" not in row.definition["setup"]:
            name = operator_of(row.name, row.definition["stmt"])
            rows[usual.get(name, name)].append(row.name)
    names = sorted({*aliases, *rows, *CALLS})
    operators = [
        _case(
            name, "operator", operator=name, timed_as=rows[name], aliases=sorted({*aliases[name]})
        )
        for name in names
    ]
    compiled = [
        replace(each.with_values({"mode": _COMPILE}), tags=frozenset({_COMPILE}), optional=True)
        for each in operators
    ]
    modules = [_case(each, "api", module=each, called=_within(each, names)) for each in API_MODULES]
    return Suite(CONFORMANCE, (*operators, *modules, *compiled))


def _within(module: str, operators: Iterable[str]) -> list[str]:
    """An operator of torch itself is usually a method of tensors too."""
    prefix = "torch" if module == "torch.Tensor" else module
    parts = (f"torch.{each}".rpartition(".") for each in operators)
    return [name for owner, _, name in parts if owner == prefix]


def _case(name: str, tag: str, **entry: Any) -> Case:
    title = f"api/{name}" if tag == "api" else name
    workload = Workload(f"{CONFORMANCE}/{title}", tag, {"kind": CONFORMANCE}, {}, entry=entry)
    case = replace(default_case(workload), tags=frozenset({tag}))
    # The API has no mode, so --across leaves it out.
    return (
        replace(case, axes={k: v for k, v in case.axes.items() if k != "mode"})
        if tag == "api"
        else case
    )
